"""Write a model file for each estimator, and the labels it gives, into the folder of the present format version.

python tests/saved_models/remake.py

The files of a released version are never remade: they show that its users' files still load.
"""

import json
from pathlib import Path

import numpy as np

import kmeanspp
from kmeanspp.cli import run
from kmeanspp.estimators.saving import VERSION

FOLDER = Path(__file__).parent
ROWS = [[x + 10.0 * group, y + 7.0 * (group % 2)] for group in range(3) for x in (0, 0.5, 1) for y in (0, 0.5, 1)]
TEXTS = ["red apple pie", "red apple tart", "apple pie", "fast blue car", "fast blue van", "green tea", "green tea cup"]
ESTIMATORS = {
    "KMeans": {"n_clusters": 3},
    "MiniBatchKMeans": {"n_clusters": 3},
    "BisectingKMeans": {"n_clusters": 3},
    "Canopy": {"t1": 4.0, "t2": 2.0},
    "CanopyKMeans": {"t1": 4.0, "t2": 2.0},
    "JaccardKMeans": {"n_clusters": 3},
}
COMMANDS = {"command-table": [], "command-jaccard": [], "command-tf-idf": ["--method", "kmeans"]}


def input_of(name):
    return TEXTS if name in ("JaccardKMeans", "command-jaccard", "command-tf-idf") else np.array(ROWS)


def fitted(name):
    return getattr(kmeanspp, name)(**ESTIMATORS[name], random_state=0).fit(input_of(name))


def main():
    folder = FOLDER / f"v{VERSION}"
    folder.mkdir(exist_ok=True)
    for name in ESTIMATORS:
        fitted(name).save(folder / f"{name}.kmeanspp")
    for name, options in COMMANDS.items():
        data = folder / "data.txt"
        data.write_text("\n".join(TEXTS if input_of(name) is TEXTS else (f"{x},{y}" for x, y in ROWS)))
        run(["fit", str(data), "-k", "3", *options, "--model", str(folder / f"{name}.kmeanspp")])
        data.unlink()
    paths = sorted(folder.glob("*.kmeanspp"))
    labels = {path.stem: kmeanspp.load(path).predict(input_of(path.stem)).tolist() for path in paths}
    (folder / "labels.json").write_text(json.dumps(labels) + "\n")


if __name__ == "__main__":
    main()
