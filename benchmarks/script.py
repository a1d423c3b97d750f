"""The pandas and scikit-learn script that the command replaces, written as an analyst would.

python benchmarks/script.py fit FILE OUT K|auto [--report PAGE] [--model FILE]
python benchmarks/script.py predict FILE OUT MODEL

It imports only what the job at hand needs, and reads workbooks with calamine, pandas' fastest engine.
"""

import sys
from functools import partial
from pathlib import Path

import joblib
import pandas as pd
from sklearn.cluster import KMeans

READERS = {
    ".csv": pd.read_csv,
    ".parquet": pd.read_parquet,
    ".xlsx": partial(pd.read_excel, engine="calamine"),
    ".jsonl": partial(pd.read_json, lines=True),
}
WRITERS = {
    ".csv": partial(pd.DataFrame.to_csv, index=False),
    ".parquet": pd.DataFrame.to_parquet,
    ".xlsx": partial(pd.DataFrame.to_excel, index=False),
    ".jsonl": partial(pd.DataFrame.to_json, orient="records", lines=True),
}


def features(table):
    if "text" in table:
        return table["text"]
    numbers = table.select_dtypes("number")
    return numbers.fillna(numbers.median())


def new_encoder(table):
    if "text" in table:
        from sklearn.feature_extraction.text import TfidfVectorizer

        return TfidfVectorizer(stop_words="english")
    from sklearn.preprocessing import StandardScaler

    return StandardScaler()


def silhouette(X, labels):
    from sklearn.metrics import silhouette_score

    return silhouette_score(X, labels, sample_size=min(2000, len(labels)), random_state=0)


def write_report(path, table, X):
    """A silhouette, medians by cluster and a map: less than the command's report holds."""
    from matplotlib.figure import Figure
    from sklearn.decomposition import PCA

    figure = Figure()
    figure.subplots().scatter(*PCA(2).fit_transform(X[:5000]).T, c=table["cluster"][:5000], s=8)
    figure.savefig(Path(path).with_suffix(".png"))
    medians = table.groupby("cluster").median(numeric_only=True)
    Path(path).write_text(f"<p>Silhouette: {silhouette(X, table['cluster'])}</p>{medians.to_html()}")


def fit(table, k, *options):
    options, encoder = dict(zip(options[::2], options[1::2], strict=True)), new_encoder(table)
    X = encoder.fit_transform(features(table))
    models = [KMeans(count, random_state=0).fit(X) for count in (range(2, 11) if k == "auto" else [int(k)])]
    model = max(models, key=lambda model: silhouette(X, model.labels_)) if k == "auto" else models[0]
    table["cluster"] = model.labels_
    if "--report" in options:
        write_report(options["--report"], table, X)
    if "--model" in options:
        joblib.dump((encoder, model), options["--model"])


def predict(table, path):
    encoder, model = joblib.load(path)
    table["cluster"] = model.predict(encoder.transform(features(table)))


if __name__ == "__main__":
    action, source, output, *rest = sys.argv[1:]
    table = READERS[Path(source).suffix](source)
    {"fit": fit, "predict": predict}[action](table, *rest)
    WRITERS[Path(output).suffix](table, output)
