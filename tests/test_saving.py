import io
import json
import stat
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from saved_models.remake import COMMANDS, ESTIMATORS, FOLDER, ROWS, fitted, input_of
from scipy import sparse

from kmeanspp import KMeans, load


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.kmeanspp"


def assert_same(loaded, saved):
    assert type(loaded) is type(saved)
    if hasattr(saved, "get_params"):
        assert_same(vars(loaded), vars(saved))
    elif isinstance(saved, dict):
        assert loaded.keys() == saved.keys()
        assert_same([loaded[key] for key in saved], list(saved.values()))
    elif isinstance(saved, list | tuple):
        for pair in zip(loaded, saved, strict=True):
            assert_same(*pair)
    elif sparse.issparse(saved):
        assert_same(loaded.toarray(), saved.toarray())
    else:
        np.testing.assert_array_equal(loaded, saved, strict=True)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_estimator_comes_back_whole(path, name):
    estimator = fitted(name)
    estimator.save(path)
    assert_same(load(path), estimator)
    assert load(path).predict(input_of(name)).tolist() == estimator.predict(input_of(name)).tolist()


@pytest.mark.parametrize("name", [*ESTIMATORS, *COMMANDS])
def test_a_version_1_file_still_gives_its_labels(name):
    labels = json.loads((FOLDER / "v1" / "labels.json").read_text())[name]
    assert len(set(labels)) == 3
    assert load(FOLDER / "v1" / f"{name}.kmeanspp").predict(input_of(name)).tolist() == labels


def test_every_kind_of_plain_data_comes_back(path):
    estimator = KMeans(3).fit(pd.DataFrame(ROWS, columns=["é", "价格"]))
    estimator.extra_ = {
        "numbers": [None, True, 2**80, 0.1, float("inf"), float("nan"), np.float32(0.1), np.int64(3), np.bool_(True)],
        "array": (np.zeros((0, 2), np.float32), np.array(["a", "bc"]), sparse.csr_array(np.eye(3, dtype=bool))),
        "nested": KMeans(init=np.ones((8, 2))),
        "path": Path("folder"),
    }
    estimator.save(path)
    assert_same(load(path), estimator)


def test_a_random_state_carries_on_where_it_was(path):
    estimator = KMeans(3, random_state=np.random.RandomState(0)).fit(ROWS)
    estimator.save(path)
    assert load(path).random_state.random() == estimator.random_state.random()


def test_a_function_is_refused_and_the_old_file_stays(path):
    path.write_text("old")
    with pytest.raises(ValueError, match=r"KMeans\.init: it is a function"):
        KMeans(init=lambda X, k, random_state: X[:k]).save(path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_a_private_file_stays_private(path):
    path.touch(mode=0o600)
    KMeans().save(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_damage_anywhere_is_noticed_or_harmless(path):
    estimator = fitted("KMeans")
    estimator.save(path)
    content, refused = path.read_bytes(), 0
    for at in range(0, len(content), 7):
        for damaged in (content[:at], content[:at] + bytes([content[at] ^ 0x55]) + content[at + 1 :]):
            path.write_bytes(damaged)
            try:
                assert_same(load(path), estimator)
            except ValueError as error:
                refused += 1
                assert "is damaged" in str(error)
    assert refused > len(content) / 7


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: change(name, archive.read(name)) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def pickled(name, content):
    stream = io.BytesIO()
    np.save(stream, np.array([{}], dtype=object))
    return stream.getvalue() if name.endswith(".npy") else content


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda name, content: content.replace(b'"version": 1', b'"version": 2'), "version 2.*Upgrade"),
        (lambda name, content: content.replace(b'"KMeans"', b'"k_means"'), "not a kmeanspp model"),
        (pickled, "not a kmeanspp model"),
    ],
)
def test_a_newer_version_a_foreign_class_and_a_pickle_are_refused(path, change, message):
    fitted("KMeans").save(path)
    rewrite(path, change)
    with pytest.raises(ValueError, match=message):
        load(path)
