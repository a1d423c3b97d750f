"""How far a fit of several starts has come, and the file from which it can go on after being killed."""

import json
import math
import os
import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import RandomState

from kmeanspp.algorithms.lloyd import lloyd, total_cost
from kmeanspp.arrays import Floats
from kmeanspp.atomic import atomic_write
from kmeanspp.blocks.centers import Centers
from kmeanspp.datasets.dataset import Dataset
from kmeanspp.monitor import Monitor

_FORMAT = "kmeanspp checkpoint 1"
_WORK_PER_SAVE = 20  # At most a twentieth of the time goes to saving.


class Starts:
    """The best of the starts so far."""

    best: Centers

    def __init__(self, data: Dataset) -> None:
        self.data, self.done, self.least, self.n_iter = data, 0, math.inf, 0
        self._least_unrefined = math.inf

    def count(self, choose: Callable[[], int]) -> int:
        """The number of clusters, where it must be chosen."""
        return choose()

    def converge(self, seed: Callable[[], Centers], max_iter: int, tol: float, monitor: Monitor) -> tuple[Centers, int]:
        """The next start's centres after Lloyd's iterations, and how many those took."""
        centers = seed()
        return centers, lloyd(self.data, centers, max_iter, tol, monitor)

    def leads(self, centers: Centers) -> bool:
        """Whether Lloyd took this start lower than any before it. Only such starts are worth refining."""
        cost, record = total_cost(self.data, centers), self._least_unrefined
        self._least_unrefined = min(cost, record)
        return cost < record * (1 - 1e-12)

    def finish(self, centers: Centers, n_iter: int) -> None:
        if (cost := total_cost(self.data, centers)) < self.least * (1 - 1e-12):
            self.least, self.best, self.n_iter = cost, centers, n_iter
        self.done += 1


class Checkpoint(Starts):
    """Saves after seeding, between Lloyd's iterations, and after refinement. `identity` is the fit's own."""

    def __init__(
        self, data: Dataset, path: str | os.PathLike[str], identity: dict[str, Any], random: RandomState
    ) -> None:
        super().__init__(data)
        self._path, self._identity, self._random = Path(path), json.loads(json.dumps(identity)), random
        self._count, self._iteration, self._converged = 0, 0, False
        self._positions: Floats | None = None  # Of the start that is under way, after `_iteration` iterations.
        self._next_save = 0.0
        if self._path.exists() and self._path.stat().st_size:
            self._load()
        else:
            self._save()  # Fixes the random numbers, and shows at once if the file cannot be written.

    def count(self, choose: Callable[[], int]) -> int:
        if not self._count:
            self._count = choose()
            self._save()
        return self._count

    def converge(self, seed: Callable[[], Centers], max_iter: int, tol: float, monitor: Monitor) -> tuple[Centers, int]:
        if self._positions is None:
            centers = seed()
            self._reach(centers.values.copy(), 0, converged=False)
        else:
            centers = self.data.centers_at(self._positions)
            monitor.say(f"Resuming from {self._path} at iteration {self._iteration}")
        if not self._converged:
            before, positions = self._iteration, centers.values.copy()

            def note(iteration: int) -> None:
                # Lloyd has yet to decide whether to stop here, so it is the iteration before that is safe to resume.
                if time.monotonic() >= self._next_save:
                    self._reach(positions.copy(), before + iteration - 1, converged=False)
                positions[:] = centers.values

            n_iter = before + lloyd(self.data, centers, max_iter - before, tol, _Watching(monitor, note))
            self._reach(centers.values.copy(), n_iter, converged=True)
        return centers, self._iteration

    def finish(self, centers: Centers, n_iter: int) -> None:
        super().finish(centers, n_iter)
        self._reach(None, 0, converged=False)

    def _reach(self, positions: Floats | None, iteration: int, converged: bool) -> None:
        self._positions, self._iteration, self._converged = positions, iteration, converged
        self._save()

    def _save(self) -> None:
        began = time.monotonic()
        numbers = [self.done, self.least, self.n_iter, self._count, self._iteration, self._converged]
        state = {"format": _FORMAT, "identity": self._identity, "numbers": numbers}
        state["least_unrefined"] = self._least_unrefined
        state["random"] = self._random.get_state(legacy=False)
        arrays: dict[str, Any] = {"state": json.dumps(state, default=lambda array: array.tolist())}
        if self.done:
            arrays["best"] = self.best.values
        if self._positions is not None:
            arrays["positions"] = self._positions
        with atomic_write(self._path) as stream:
            np.savez(stream, **arrays)
            stream.flush()
            os.fsync(stream.fileno())  # It is meant to outlast a power cut too.
        self._next_save = began + _WORK_PER_SAVE * (time.monotonic() - began)

    def _load(self) -> None:
        advice = "Remove it to start afresh, or give checkpoint another path."
        try:
            with self._path.open("rb") as stream:
                arrays = dict(np.lib.npyio.NpzFile(stream))
            state = json.loads(str(arrays["state"]))
            if state["format"] != _FORMAT:
                raise ValueError("the format is another")
        except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise ValueError(f"{self._path} is damaged or is not a kmeanspp checkpoint. {advice}") from error
        if differing := [name for name, value in self._identity.items() if state["identity"].get(name) != value]:
            raise ValueError(f"The checkpoint {self._path} is from a fit with other {', '.join(differing)}. {advice}")
        self.done, self.least, self.n_iter, self._count, self._iteration, self._converged = state["numbers"]
        self._least_unrefined = state["least_unrefined"]
        self._random.set_state(state["random"])
        self._positions = arrays.get("positions")
        if self.done:
            self.best = self.data.centers_at(arrays["best"])


class _Watching(Monitor):
    """Passes everything on to another monitor, and tells `note` of each iteration."""

    def __init__(self, monitor: Monitor, note: Callable[[int], None]) -> None:
        super().__init__(monitor.verbose)
        self._monitor, self._note, self.stepwise = monitor, note, True

    def advance(self, stage: str, done: int, total: int | None) -> None:
        self._note(done)
        self._monitor.advance(stage, done, total)
