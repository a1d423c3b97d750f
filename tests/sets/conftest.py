import pytest

from kmeanspp.algorithms import jaccard_average, jaccard_medoids, set_samples


@pytest.fixture(params=["small", "large"])
def scale(request, monkeypatch):
    """Run a test as it is, and again by the routes that large data with common tokens takes."""
    if request.param == "large":
        monkeypatch.setattr(jaccard_average, "_CHEAP_VISITS", 0)
        monkeypatch.setattr(jaccard_medoids, "_VISITS_PER_SET", 0)
        monkeypatch.setattr(jaccard_medoids, "_FEWEST_VISITS", 0)
    return request.param


@pytest.fixture
def small_samples(monkeypatch):
    """Make a few thousand sets more than a search or a cluster's sample takes."""
    monkeypatch.setattr(set_samples, "MOST_MEMBERS", 64)
    monkeypatch.setattr(set_samples, "_SEARCHED_PER_CLUSTER", 100)
    monkeypatch.setattr(set_samples, "_FEWEST_SEARCHED", 0)


@pytest.fixture(params=["average", "medoid"])
def center(request):
    return request.param
