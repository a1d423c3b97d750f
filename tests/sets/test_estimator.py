"""The forms of input, and the promises that every estimator makes."""

import os
import pickle
import subprocess
import sys
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sets.reference import baskets, uneven_weights
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MultiLabelBinarizer

from kmeanspp import JaccardKMeans, load

SETS = baskets(0)
TEXTS = [" ".join(sorted(row)) for row in SETS]
BINARIZER = MultiLabelBinarizer()
FLAGS = BINARIZER.fit_transform(SETS)
FORMS = {
    "texts": TEXTS,
    "texts with None": [text or None for text in TEXTS],
    "array of texts": np.array(TEXTS),
    "pandas series": pd.Series([text or np.nan for text in TEXTS], index=range(80, 0, -1)),
    "pandas strings": pd.Series([text or None for text in TEXTS], dtype="string"),
    "polars series": pl.Series(TEXTS),
    "polars lists": pl.Series([sorted(row) for row in SETS], dtype=pl.List(pl.String)),
    "one column": pd.DataFrame({"text": TEXTS}),
    "padded table": pd.DataFrame([[*row] + [None] * (7 - len(row)) for row in SETS]),
    "repeats and blanks": [[*row, "", " ", None, *row] for row in SETS],
    "counters": [Counter({**dict.fromkeys(row, 2), "absent": 0}) for row in SETS],
    "numbers": [np.array([int(token[1:]) for token in row]) for row in SETS],
    "tuples": [[(token, 1) for token in row] for row in SETS],
    "dense": FLAGS,
    "dense bool": np.asfortranarray(FLAGS, bool),
    "nested lists": FLAGS.tolist(),
    "named columns": pd.DataFrame(FLAGS, columns=BINARIZER.classes_),
    "sparse counts": sparse.csc_matrix(FLAGS * 3),
    "stored zeros": sparse.csr_array((FLAGS.ravel(), np.indices(FLAGS.shape).reshape(2, -1))),
}


def assert_same(model, other):
    assert_array_equal(model.labels_, other.labels_)
    assert_array_equal(model.medoid_indices_, other.medoid_indices_)
    assert model.inertia_ == other.inertia_


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_one_result(form, center):
    expected, X = JaccardKMeans(5, center=center, random_state=0).fit(SETS), FORMS[form]
    model = clone(expected).fit(X)
    assert_same(model, expected)
    assert_array_equal(model.transform(X), expected.transform(SETS))


def test_tokens_of_a_matrix_are_its_columns():
    names, numbers, named = (
        JaccardKMeans(3, random_state=0).fit(X).top_tokens(4) for X in (SETS, FLAGS, FORMS["named columns"])
    )
    assert names == named == BINARIZER.classes_[numbers].tolist()


def test_basket_items_are_not_split_and_unknown_ones_count():
    model = JaccardKMeans(1).fit(iter([["whole milk", "The Times"]]))
    assert model.transform([["milk"], ["whole milk", "jam"], []]).ravel() == pytest.approx([1, 2 / 3, 1])
    assert model.predict([["milk"], ["The Times"], []]).tolist() == [-1, 0, -1]


def test_empty_strings_make_no_overlap():
    model = JaccardKMeans(1, tokenizer=lambda text: text.split(" ")).fit(["cat  dog "])
    assert model.predict(["fish  bird "]).tolist() == [-1]


def test_weights_equal_repeats(center, scale):
    repeats = np.random.default_rng(0).integers(1, 4, 80)
    weighted = JaccardKMeans(5, center=center, random_state=0).fit(SETS, sample_weight=repeats)
    repeated = clone(weighted).fit(np.repeat(np.array(SETS), repeats))
    assert_array_equal(weighted.transform(SETS), repeated.transform(SETS))
    assert weighted.inertia_ == pytest.approx(repeated.inertia_)


@pytest.mark.parametrize("unit", [2.0**-900, 2.0**900])
def test_the_unit_of_weight_does_not_matter(unit, center):
    model, weights = JaccardKMeans(5, center=center, random_state=0), uneven_weights(0, 80)
    assert_array_equal(*(model.fit_predict(SETS, sample_weight=scaled) for scaled in (weights, weights * unit)))


def test_weights_far_apart_leave_every_cluster_an_item(center):
    weights = 10.0 ** np.random.default_rng(0).uniform(-300, 300, 80)
    model = JaccardKMeans(6, center=center, random_state=0).fit(SETS, sample_weight=weights)
    assert set(model.labels_) == set(range(-1, 6))
    assert_array_equal(model.labels_, model.predict(SETS))


def test_weight_zero_affects_nothing(center, scale):
    extra = baskets(1, 40, n_tokens=60) + SETS[::-1]
    plain = JaccardKMeans(5, center=center, random_state=0).fit(SETS)
    padded = clone(plain).fit(extra + SETS, sample_weight=[0] * 120 + [1] * 80)
    assert_array_equal(padded.labels_, plain.predict(extra + SETS))
    assert_array_equal(padded.medoid_indices_, plain.medoid_indices_ + 120)
    assert (padded.inertia_, padded.top_tokens(99)) == (plain.inertia_, plain.top_tokens(99))


def test_threads_change_no_bit(center, scale, small_samples):
    sets, weights = baskets(0, 3000, n_tokens=500, longest=12), np.random.default_rng(0).random(3000)
    one, many = (
        JaccardKMeans(12, center=center, random_state=0, n_jobs=n_jobs).fit(sets, sample_weight=weights)
        for n_jobs in (1, 5)
    )
    assert_same(one, many)
    assert_array_equal(one.transform(sets), many.transform(sets))


def test_the_hash_seed_changes_nothing(tmp_path):
    model = JaccardKMeans(5, random_state=0).fit(SETS)
    (tmp_path / "job").write_bytes(pickle.dumps((clone(model), SETS)))
    script = "import pickle; model, sets = pickle.load(open('job', 'rb')); model.fit(sets).save('theirs')"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env={**os.environ, "PYTHONHASHSEED": "7"}, check=True)
    model.save(tmp_path / "ours")
    assert (tmp_path / "ours").read_bytes() == (tmp_path / "theirs").read_bytes()


def test_more_starts_cost_no_more(center):
    one, five = (JaccardKMeans(6, center=center, n_init=n_init, random_state=0).fit(SETS) for n_init in (1, 5))
    assert five.inertia_ <= one.inertia_


@pytest.mark.parametrize("form", ["texts", "numbers", "tuples", "named columns"])
def test_saved_and_pickled_models_predict_the_same(form, center, tmp_path):
    model = JaccardKMeans(4, center=center, random_state=0).fit(FORMS[form])
    model.save(tmp_path / "model")
    for copy in load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.transform(FORMS[form]), model.transform(FORMS[form]))
        assert copy.top_tokens() == model.top_tokens()


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("_counts", lambda counts: counts + 1),
        ("_counts", lambda counts: counts + np.array([-1000, 1000])),
        ("_counts", lambda counts: counts[:0]),
        ("_shares", lambda shares: shares[1:]),
        ("_shares", lambda shares: shares * np.nan),
        ("_vocabulary", lambda tokens: tokens[:3]),
        ("_members", lambda members: members[:5]),
    ],
)
def test_a_damaged_model_is_refused(name, damage, tmp_path):
    model = JaccardKMeans(2, random_state=0).fit(SETS)
    setattr(model, name, damage(getattr(model, name)))
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="damaged"):
        load(tmp_path / "model").predict(SETS)


def test_pipelines():
    pipeline = make_pipeline(CountVectorizer(), JaccardKMeans(3, random_state=0)).fit(TEXTS)
    assert_array_equal(pipeline.predict(TEXTS), JaccardKMeans(3, random_state=0).fit_predict(TEXTS))
    frame = make_pipeline(JaccardKMeans(2)).set_output(transform="pandas").fit_transform(TEXTS)
    assert frame.columns.tolist() == ["jaccardkmeans0", "jaccardkmeans1"]


def test_progress_goes_to_standard_error_and_verbose_to_output(center, capsys):
    JaccardKMeans(3, center=center, progress=True, verbose=1).fit(TEXTS)
    output, errors = capsys.readouterr()
    assert output.startswith("Iteration 1")
    assert ("Moving items" if center == "average" else "Swapping medoids") in errors


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ("one text", {}, "not str"),
        ({"a", "b"}, {}, "not set"),
        (None, {}, "not NoneType"),
        ([], {}, "no items"),
        (["cat"], {}, "n_samples=1 should be >= n_clusters=2"),
        (["the", "..."], {}, "has a token"),
        (np.zeros((3, 2)), {}, "has a token"),
        ([1, 2], {}, "must be a text or a collection"),
        ([b"cat", b"dog"], {}, "must be a text or a collection"),
        ([[["cat"]], [["dog"]]], {}, "unhashable"),
        (np.ones((2, 2, 2)), {}, "dimensions"),
        (np.array([[1, 7], [0, 3]]), {}, "only 0 and 1"),
        ([[1, np.nan], [0, 1]], {}, "NaN"),
        (sparse.csr_array([[1, np.inf], [0, 1]]), {}, "infinity"),
        (sparse.csr_array([[1, -1], [0, 1]]), {}, "Negative"),
        (["cat", "dog"], {"tokenizer": str.lower}, "tokenizer must return"),
        (["cat", "dog"], {"init": [0]}, "indices of n_clusters=2"),
        (["cat", "dog"], {"init": [0.0, 1.0]}, "indices of n_clusters=2"),
        (["cat", "dog"], {"init": [0, 2]}, "index 2"),
        (["cat", "dog"], {"center": "mean"}, "center"),
    ],
)
def test_bad_input_is_named(X, options, message):
    with pytest.raises(ValueError, match=message):
        JaccardKMeans(2, **options).fit(X)


@pytest.mark.parametrize("weights", [[1], [1, -1], [0, 0], [1, np.nan], [1e308, 1e308]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(ValueError, match=r"(?i)weight"):
        JaccardKMeans(1).fit(["cat", "dog"], sample_weight=weights)


def test_predict_needs_a_fit_on_the_same_kind_of_input():
    model = JaccardKMeans(2)
    with pytest.raises(NotFittedError):
        model.predict(TEXTS)
    with pytest.raises(ValueError, match="fitted on a 0/1 matrix"):
        model.fit(FLAGS).predict(TEXTS)
    with pytest.raises(ValueError, match="features"):
        model.predict(FLAGS[:, 1:])
    with pytest.raises(ValueError, match="fitted on texts"):
        model.fit(TEXTS).predict(FLAGS)
