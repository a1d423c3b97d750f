"""Threads for kernels that release the GIL.

Work is cut into ranges, and nothing that a kernel computes depends on where the cuts fall.
"""

import os
from collections import deque
from collections.abc import Callable, Sequence
from functools import cache, partial
from queue import SimpleQueue
from threading import Lock, Thread
from typing import TypeVar

import joblib

Result = TypeVar("Result")

# Work is estimated in nanoseconds on one core.
_START_OF_TASK = 50_000
_LONGEST_TASK = 100_000_000  # Ctrl-C is noticed between tasks.
_TASKS_PER_THREAD = 6
_MOST_THREADS = 256


class _Pool:
    """Threads that run whatever is queued. An executor's futures would double the time to hand work over."""

    def __init__(self) -> None:
        self.jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._lock, self._started, self._wanted = Lock(), 0, 0

    def expect(self, more: int) -> None:
        """Count the helpers that callers want at present, and start as many."""
        with self._lock:
            self._wanted += more
            while more > 0 and self._started < min(self._wanted, _MOST_THREADS):
                Thread(target=self._serve, name="kmeanspp", daemon=True).start()
                self._started += 1

    def _serve(self) -> None:
        while True:
            self.jobs.get()()


_pool = cache(_Pool)


@cache
def _cores() -> int:
    return int(joblib.cpu_count())


if hasattr(os, "register_at_fork"):  # A forked child has none of its parent's threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)


def thread_count(n_jobs: int | None) -> int:
    """The threads that `n_jobs` stands for. Negative values count back from all the cores, as in joblib."""
    if n_jobs is None:
        limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        return min(int(limit) or _cores(), _cores()) if limit.isdecimal() else _cores()
    if n_jobs == 0:
        raise ValueError("n_jobs=0 has no meaning: give a number of threads, or None for all the cores.")
    return min(n_jobs, _MOST_THREADS) if n_jobs > 0 else max(_cores() + 1 + n_jobs, 1)


def run_all(tasks: Sequence[Callable[[], Result]], threads: int) -> list[Result]:
    """Run the tasks on up to `threads` threads, the caller's among them, and return their results in order."""
    if min(threads, len(tasks)) <= 1:
        return [task() for task in tasks]
    waiting, pool, shifts = deque(enumerate(tasks)), _pool(), [Lock() for _ in range(min(threads, len(tasks)) - 1)]
    results: dict[int, Result] = {}
    errors: list[BaseException] = []

    def drain() -> None:
        while not errors:
            try:
                number, task = waiting.popleft()
            except IndexError:
                return
            results[number] = task()

    def assist(shift: Lock) -> None:
        with shift:
            try:
                drain()
            except BaseException as error:
                errors.append(error)

    try:
        pool.expect(len(shifts))
        for shift in shifts:
            pool.jobs.put(partial(assist, shift))
        drain()
    finally:
        waiting.clear()
        pool.expect(-len(shifts))
        for shift in shifts:
            with shift:  # A helper that has not begun will find nothing to do.
                pass
    if errors:
        raise errors[0]
    return [results.pop(number) for number in range(len(tasks))]


def over_ranges(
    task: Callable[[int, int], Result], size: int, work: float, threads: int, step: int = 1, most_work: float = 0
) -> list[Result]:
    """Call `task(start, stop)` on ranges that cover `size` items and start at multiples of `step`.

    `work` is the expected time in all, and `most_work` the worst case where that is much longer.
    """
    # Tasks start one at a time, under the GIL. So each further thread must save more, and wants longer tasks.
    threads = min(threads, int((work / _START_OF_TASK) ** 0.5))
    count = int(max(work, most_work) / _LONGEST_TASK) + 1
    if threads > 1:
        count = max(count, threads * min(_TASKS_PER_THREAD, 1 + int(work / (4 * threads**2 * _START_OF_TASK))))
    if count == 1:
        return [task(0, size)]
    length = max(-(-size // (count * step)), 1) * step
    return run_all([partial(task, start, min(start + length, size)) for start in range(0, size, length)], threads)
