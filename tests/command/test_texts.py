import json
import random
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import adjusted_rand_score

import kmeanspp
from kmeanspp.estimators.set_inputs import read_tokens
from kmeanspp.prepare.texts import tf_idf

TOPICS = [
    ["flood", "river", "rain", "storm", "bridge", "water", "warning"],
    ["goal", "match", "striker", "league", "penalty", "coach", "season"],
    ["bread", "flour", "oven", "yeast", "dough", "crust", "baker"],
]
GROUPS = [0] * 30 + [1] * 20 + [2] * 10
WORDS = [random.Random(at).sample(TOPICS[group], 5) for at, group in enumerate(GROUPS)]
TEXTS = [" ".join(words) for words in WORDS]
CHINESE = ["股市大涨 沪指收盘", "足球联赛 球队夺冠", "高考成绩 学生志愿"]

FILES = {
    "lines.txt": "\n".join(TEXTS),
    "titled.csv": "review\n" + "\n".join(text.replace(" ", ", ", at % 2) for at, text in enumerate(TEXTS)),
    "pipes.txt": "\n".join(
        f'{10**17 + at}|Thu Apr 09 01:31:50 +0000 2015|"{text} | news' for at, text in enumerate(TEXTS)
    ),
    "tweets.json": "\n".join(
        json.dumps({"id": 10**17 + at, "likes": at**2 % 17, "text": text}) for at, text in enumerate(TEXTS)
    ),
    "strings.json": json.dumps(TEXTS),
    "chinese.tsv": "\n".join(f"{group}\t{CHINESE[group]}{'今明后'[at % 3]}" for at, group in enumerate(GROUPS)),
    "baskets.csv": "\n".join(
        ",".join(f"fresh {word}" for word in words[: 3 + at % 3]) for at, words in enumerate(WORDS)
    ),
    "lists.jsonl": "\n".join(json.dumps({"order": f"n{at}", "items": words}) for at, words in enumerate(WORDS)),
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("options", [[], ["--method", "kmeans"]])
def test_texts_and_baskets_take_one_command_and_their_models_repeat_it(command, save, rows_of, name, options):
    result = command("fit", save(FILES[name], name), "-k", 3, *options, "-o", "out.csv", "--model", "model")
    assert ("TF-IDF" if options else "(Jaccard)") in result.err
    assert adjusted_rand_score(GROUPS, [row["cluster"] for row in rows_of("out.csv")]) == 1
    assert command("predict", "model", name).out == Path("out.csv").read_text(encoding="utf-8")


def test_k_is_chosen_for_texts_and_their_centres_are_words(command, save):
    result = command("fit", save(FILES["lines.txt"], "lines.txt"), "--json").json
    assert result["sizes"] == [30, 20, 10]
    assert [set(words) for words in result["centers"]] == [set(topic) for topic in TOPICS]


def test_basket_items_are_not_split_into_words(command, save):
    centers = command("fit", save(FILES["baskets.csv"]), "-k", 3, "--json").json["centers"]
    assert set(centers[0]) == {f"fresh {word}" for word in TOPICS[0]}


VOCABULARY = [word for topic in TOPICS for word in topic]
STATED_BASKETS = {
    "even rows": "\n".join(",".join(words) for words in WORDS),
    "numbers": "\n".join(" ".join(str(VOCABULARY.index(word)) for word in words) for words in WORDS),
    "one column": "id,items\n" + "\n".join(f'{at},"{", ".join(words)}"' for at, words in enumerate(WORDS)),
    "Python's lists": ",items\n" + "\n".join(f'{at},"{words}"' for at, words in enumerate(WORDS)),
    "JSON's lists": "id\titems\n" + "\n".join(f"{at}\t{json.dumps(words)}" for at, words in enumerate(WORDS)),
    "ids first": "\n".join(",".join([f"T{at}", *words]) for at, words in enumerate(WORDS)),
    "flags": "\n".join([",".join(VOCABULARY), *(",".join("01"[w in words] for w in VOCABULARY) for words in WORDS)]),
}


@pytest.mark.parametrize("layout", STATED_BASKETS)
def test_baskets_in_other_layouts(command, save, layout):
    result = command("fit", save(STATED_BASKETS[layout]), "--baskets", "-k", 3, "--json", "--model", "model").json
    assert result["sizes"] == [30, 20, 10]
    assert command("predict", "model", "data.csv", "--json").json["sizes"] == [30, 20, 10]
    clean = command("fit", save(STATED_BASKETS["even rows"]), "--baskets", "-k", 3, "--json").json
    assert result["inertia"] == pytest.approx(clean["inertia"])


LINES = [(at, words[place]) for place in range(5) for at, words in enumerate(WORDS)]
LONG_FORM = "order_id,product,price\n" + "\n".join(f"{100 + at},{word},{len(word)}.5" for at, word in LINES)


def test_baskets_of_one_item_a_line(command, save, rows_of):
    outputs = ["-o", "out.csv", "--model", "model", "--report", "page.html", "--json"]
    result = command("fit", save(LONG_FORM), "--basket-id", "order_id", "-k", 3, *outputs).json
    assert (result["rows"], result["sizes"], result["columns"]) == (60, [30, 20, 10], ["product"])
    expected = [GROUPS[at] for at, _ in LINES]
    assert [int(row["cluster"]) for row in rows_of("out.csv")] == expected
    assert command("predict", "model", "data.csv").out == Path("out.csv").read_text(encoding="utf-8")
    assert kmeanspp.load("model").predict(pl.read_csv("data.csv")).tolist() == expected


@pytest.mark.parametrize("options", [[], ["--baskets"], ["--method", "jaccard"], ["--exclude", "price"]])
def test_one_item_a_line_is_pointed_to_its_option(command, save, options):
    assert "--basket-id order_id" in command("fit", save(LONG_FORM), "-k", 3, *options).err


def test_a_line_with_no_basket_is_refused(command, save):
    result = command("fit", save(LONG_FORM + "\n,rain,4.5"), "--basket-id", "order_id")
    assert "row 302, column order_id is empty" in result.err


def test_seeds_are_the_starting_items_ids(command, save, rows_of):
    seeds = save(",\n".join(str(10**17 + at) for at in (55, 0, 35)), "seeds.txt")
    tweets = save(FILES["tweets.json"], "tweets.json")
    result = command("fit", tweets, "--seeds", seeds, "--center", "medoid", "-o", "out.csv", "--json").json
    assert sorted(result["sizes"]) == [10, 20, 30]
    assert [row["id"] for row in rows_of("out.csv")] == [str(10**17 + at) for at in range(60)]


@pytest.mark.parametrize("options", [[], ["--method", "kmeans"]])
def test_a_text_with_no_known_word_is_unlabelled(command, save, options):
    result = command("fit", save("\n".join([*TEXTS, "?!"]), "in.txt"), "-k", 3, *options, "--model", "model", "--json")
    assert (result.json["rows"], result.json["unlabelled"]) == (61, 1)
    assert kmeanspp.load("model").predict(["Rain, and a STORM", "zebra", "", "fresh bread"]).tolist() == [0, -1, -1, 2]


def test_names_beside_measures_are_not_the_text(command, save):
    rows = [f"Mr John Henry Smith{at},{20 + at % 50},{at * 1.5}" for at in range(60)]
    assert command("fit", save("\n".join(["name,age,fare", *rows])), "-k", 2, "--json").json["columns"] == [
        "age",
        "fare",
    ]


def test_tf_idf_is_scikit_learns():
    tokens = [[*words, words[0]] for words in WORDS]
    expected = TfidfVectorizer(analyzer=list, sublinear_tf=True).fit_transform(tokens)
    np.testing.assert_allclose(tf_idf(read_tokens(tokens)).toarray(), expected.toarray())
