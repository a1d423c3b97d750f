"""Time a file on disk beside the same rows in memory, and Dask workers beside Spark MLlib and dask-ml.

`disk` needs Linux, and memory for twice the file. `cluster` needs Java, pyspark and dask-ml.
"""

import argparse
import multiprocessing
import os
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks import inputs
from benchmarks.measure import Table, cost, duration
from kmeanspp import KMeans

K, ITERATIONS, WORKERS = 100, 20, 2


def clocked(run):
    start = time.perf_counter()
    result = run()
    return time.perf_counter() - start, result


def write_rows(path, n_rows, width):
    """Overlapping groups: one set of rows again and again, each time with other noise."""
    pattern, random = inputs.blobs(min(n_rows, 200_000), width, 2 * K), np.random.default_rng(1)
    noise = 0.3 * random.standard_normal((2 * len(pattern), width), dtype="f4")
    rows = np.lib.format.open_memmap(path, "w+", np.float32, (n_rows, width))
    for first in range(0, n_rows, len(pattern)):
        count, shift = min(len(pattern), n_rows - first), random.integers(len(pattern))
        np.add(pattern[:count], noise[shift : shift + count], out=rows[first : first + count])
    rows.flush()


def fit_alone(path, loaded, parameters):
    """In a process of its own, so that the peak of memory is this fit's."""
    sample = np.array(np.load(path, mmap_mode="r")[:50_000])
    KMeans(K, max_iter=2, **{**parameters, "memory_limit": None if loaded else "8MB"}).fit(sample)  # Loads kernels.
    X = np.load(path) if loaded else path
    seconds, model = clocked(lambda: KMeans(K, max_iter=ITERATIONS, random_state=0, **parameters).fit(X))
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024
    return seconds, peak, model.inertia_


def disk(options):
    n_rows = int(options.gigabytes * 1e9) // (4 * options.columns)
    table = Table("disk", "Rows", "Where", "Time", "For each row", "Peak memory", "Cost for each row")
    with tempfile.TemporaryDirectory() as folder:
        for count in n_rows // 10, n_rows:
            write_rows(path := Path(folder, "rows.npy"), count, options.columns)
            limit = options.memory_limit if count == n_rows else path.stat().st_size // 2
            for where, parameters in [("memory", {}), ("disk", {"memory_limit": limit})][count < n_rows :]:
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    seconds, peak, inertia = process.submit(fit_alone, path, where == "memory", parameters).result()
                size = f"{count:,} x {options.columns}, {path.stat().st_size / 1e9:.1f} GB"
                each = f"{seconds / count * 1e6:.2f} µs"
                table.add(size, where, duration(seconds), each, f"{peak / 1e6:,.0f} MB", f"{inertia / count:.3f}")
    table.save()


def on_dask(X):
    import dask.array as da
    import dask_ml.cluster
    from distributed import Client, LocalCluster, wait

    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with LocalCluster(n_workers=WORKERS, threads_per_worker=1, **loopback) as cluster, Client(cluster):
        rows = da.from_array(X, (-(-len(X) // WORKERS), -1)).persist()
        wait(rows)
        options = {"tol": 0, "random_state": 0}
        for name, make, warm_up in [
            ("kmeanspp", lambda n: KMeans(K, max_iter=n, **options), {}),
            ("kmeanspp, `refine=False`", lambda n: KMeans(K, max_iter=n, refine=False, **options), {}),
            ("dask-ml", lambda n: dask_ml.cluster.KMeans(K, max_iter=n, **options), {"init": X[:K]}),
        ]:
            make(1).set_params(**warm_up).fit(rows)
            seconds, model = clocked(lambda make=make: make(ITERATIONS).fit(rows))
            yield name, seconds, model.cluster_centers_


def on_spark(X):
    import pandas as pd
    from pyspark.ml.clustering import KMeans as SparkKMeans
    from pyspark.ml.functions import array_to_vector
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings = {"spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1", "spark.driver.memory": "4g"}
    with (
        tempfile.TemporaryDirectory() as folder,
        SparkSession.builder.master(f"local[{WORKERS}]").config(map=settings).getOrCreate() as spark,
    ):
        spark.sparkContext.setLogLevel("ERROR")
        pd.DataFrame({"row": list(X)}).to_parquet(path := f"{folder}/rows.parquet")
        rows = spark.read.parquet(path).select(array_to_vector("row").alias("features")).repartition(WORKERS).cache()
        rows.count()
        SparkKMeans(k=K, maxIter=1, seed=0).fit(rows)
        seconds, model = clocked(lambda: SparkKMeans(k=K, maxIter=ITERATIONS, tol=0, seed=0).fit(rows))
        yield "Spark MLlib", seconds, np.array(model.clusterCenters())


def cluster(options):
    X = inputs.named("patches16")
    results = [(name, seconds, cost(X, centers)) for name, seconds, centers in [*on_dask(X), *on_spark(X)]]
    table, (_, our_time, our_cost) = Table("cluster", "Library", "Time", "Relative time", "Relative cost"), results[0]
    for name, seconds, reached in results:
        table.add(name, duration(seconds), f"{seconds / our_time:.1f}", f"{reached / our_cost:.4f}")
    table.save()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.large", description=__doc__)
    parser.add_argument("suite", choices=["disk", "cluster"])
    parser.add_argument("--gigabytes", type=float, default=4.0, help="disk: the size of the file (default: 4)")
    parser.add_argument("--columns", type=int, default=128, help="disk: its width (default: 128)")
    parser.add_argument("--memory-limit", help="disk: the limit (default: that of KMeans)")
    parser.add_argument("--write", action="store_true", help="replace the table in docs/")
    arguments = parser.parse_args()
    Table.write = arguments.write
    {"disk": disk, "cluster": cluster}[arguments.suite](arguments)
