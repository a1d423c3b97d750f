import html
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score, jaccard_score, silhouette_score

from kmeanspp.algorithms.silhouette import Silhouettes
from kmeanspp.blocks.vectors import VectorBlock
from kmeanspp.report.quality import compare_labels

MARKUP = ["<script>document.title='run'</script>", "$\\frac{$ </text><img src=x> 价格"]


@pytest.fixture
def report(command):
    def report(*arguments):
        result = command("fit", *arguments, "--report", "page.html")
        assert result.status == 0, result.err
        return Path("page.html").read_text(encoding="utf-8")

    return report


def words_of(page):
    visible = re.sub(r"(?s)<style.*?</style>|<[^>]*>", " ", page)
    return " ".join(html.unescape(visible).split())


def test_the_report_states_what_a_plain_computation_finds(report, penguins):
    page = report(penguins, "-k", 3, "-o", "out.csv")
    text, rows = words_of(page), pd.read_csv("out.csv").dropna(subset="cluster")
    measures = rows.iloc[:, 2:6]
    silhouette = silhouette_score((measures - measures.mean()) / measures.std(), rows["cluster"])
    assert re.search(r"<h1>The 3 clusters are fairly distinct and (fairly )?stable", page)
    assert f"Distinctness {silhouette:.2f}" in text
    for cluster, members in rows.groupby("cluster"):
        card = words_of(page.split(f'id="cluster-{cluster:.0f}"')[1].split("</article>")[0])
        assert f"{len(members)} rows" in card
        assert f"body_mass_g {members['body_mass_g'].median():,.0f} 4,050" in card
        assert f"row {members['distance'].idxmin() + 2} " in card
        assert " ".join(map(str, pd.crosstab(rows["cluster"], rows["species"]).loc[cluster])) in text
    assert re.findall(r'<section id="(\w+)"', page) == ["clusters", "profiles", "map", "k", "categories", "decisions"]
    assert "Left out species (text)" in text
    assert text.endswith("-k 3 -o out.csv --report page.html")
    assert not re.search(r'(?:src|href)="(?!#|data:)|url\((?!#)|@import', page)


def test_noise_is_not_called_clusters(report):
    np.save("noise.npy", np.random.default_rng(0).random((600, 2)))
    assert "segments of one continuous spread.</h1>" in report("noise.npy", "-k", 4)


@pytest.mark.parametrize(
    ("name", "content", "options", "words"),
    [
        ("a.csv", "x\n1.5\n2.5\n", [], "All rows are in one cluster"),
        ("a.csv", "x,y,z\n1.5,2,7\n2.5,9,1\n0.5,3,3\n", ["-k", 3], "too few rows"),
        ("a.csv", "x,y,z\n" + "1.5,2.5,1.5\n9.5,0.5,0.5\n" * 5, ["-k", 3], "distinct clusters"),
        ("a.csv", "x,w\n" + "".join(f"{at}.5,{at % 3}\n" for at in range(20)), ["--weights", "w"], "of the weight"),
        ("a.csv", "lat,lon\n1.5,179.5\n2.5,-179.5\n3.5,178\n50,3\n51,4\n", ["-k", 2], "Around 50.50°N, 3.49°E"),
        (
            "a.txt",
            "red apple pie\nred apple tart\nfast blue car\nfast blue van\n" * 3,
            ["-k", 2],
            "apple 100% here, 50%",
        ),
        ("a.txt", "red apple pie\nred apple tart\nfast blue car\n" * 3, ["--method", "kmeans"], "red apple pie"),
    ],
)
def test_every_kind_of_input_gets_a_report(report, save, name, content, options, words):
    assert words in words_of(report(save(content, name), *options))


@pytest.mark.skipif(shutil.which("chromium") is None, reason="needs Chromium")
def test_users_text_stays_text_in_a_browser(report):
    points = np.random.default_rng(0).normal(size=(40, 2))
    frame = pd.DataFrame(points, columns=MARKUP).assign(kind=MARKUP * 20)
    frame.to_csv("data.csv", index=False)
    report("data.csv", "-k", 2)
    browser = ["chromium", "--headless", "--no-sandbox", "--disable-background-networking", "--user-data-dir=profile"]
    page = Path("page.html").resolve().as_uri()
    shown = subprocess.run([*browser, "--dump-dom", page], capture_output=True, check=True, timeout=120).stdout.decode()
    assert "<title>Clusters in data.csv</title>" in shown
    assert not re.search("<script|<img", shown)
    labels = [html.unescape(label) for label in re.findall(r"<text[^>]*>([^<]*)</text>", shown)]
    assert set(MARKUP) <= set(labels)


@pytest.mark.parametrize("seed", range(3))
def test_agreement_is_scikit_learns(seed):
    random = np.random.default_rng(seed)
    labels = random.choice([0, 1, 3], 200)
    others = np.where(random.random(200) < 0.3 * seed, random.integers(5, size=200), labels)
    agreement, overlaps = compare_labels(labels, others, 4)
    assert agreement == pytest.approx(adjusted_rand_score(labels, others))
    best = [max(jaccard_score(labels == own, others == other) for other in set(others)) for own in (0, 1, 3)]
    np.testing.assert_allclose(overlaps, [*best[:2], np.nan, best[2]])


def test_silhouettes_of_very_sparse_rows_are_scikit_learns():
    X, labels = sparse.random_array((60, 400), density=0.03, format="csr", rng=0), np.arange(60) % 3
    for metric in "euclidean", "cosine":
        found = Silhouettes.of(VectorBlock.of(X, spherical=metric == "cosine")).mean(labels, 3)
        assert found == pytest.approx(silhouette_score(X, labels, metric=metric))
