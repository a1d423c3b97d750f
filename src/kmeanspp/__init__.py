"""The k-means family: better clusters, several times faster, with exact labels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kmeanspp.estimators.bisecting import BisectingKMeans as BisectingKMeans
    from kmeanspp.estimators.canopy import Canopy as Canopy
    from kmeanspp.estimators.canopy import CanopyKMeans as CanopyKMeans
    from kmeanspp.estimators.choosing import choose_k as choose_k
    from kmeanspp.estimators.functions import k_means as k_means
    from kmeanspp.estimators.functions import kmeans_parallel as kmeans_parallel
    from kmeanspp.estimators.functions import kmeans_plusplus as kmeans_plusplus
    from kmeanspp.estimators.jaccard import JaccardKMeans as JaccardKMeans
    from kmeanspp.estimators.kmeans import KMeans as KMeans
    from kmeanspp.estimators.minibatch import MiniBatchKMeans as MiniBatchKMeans
    from kmeanspp.estimators.saving import load as load

__version__ = "0.2.0"

# Each name is imported when first used, so that the command can start without Numba or scikit-learn.
_HOMES = {
    "JaccardKMeans": "jaccard",
    "KMeans": "kmeans",
    "MiniBatchKMeans": "minibatch",
    "BisectingKMeans": "bisecting",
    "kmeans_parallel": "functions",
    "choose_k": "choosing",
    "Canopy": "canopy",
    "CanopyKMeans": "canopy",
    "k_means": "functions",
    "kmeans_plusplus": "functions",
    "load": "saving",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.estimators.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
