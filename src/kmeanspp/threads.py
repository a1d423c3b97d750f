"""Threads for kernels that release the GIL.

Work is cut into ranges, and nothing that a kernel computes depends on where the cuts fall.
"""

import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import joblib

Result = TypeVar("Result")

# Work is estimated in nanoseconds on one core.
_START_OF_TASK = 50_000
_LONGEST_TASK = 100_000_000  # Ctrl-C is noticed between tasks.
_TASKS_PER_THREAD = 6
_MOST_THREADS = 256


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MOST_THREADS, thread_name_prefix="kmeanspp")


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
    waiting = deque(enumerate(tasks))
    results: dict[int, Result] = {}

    def drain() -> None:
        while True:
            try:
                number, task = waiting.popleft()
            except IndexError:
                return
            results[number] = task()

    helpers = [_pool().submit(drain) for _ in range(min(threads, len(tasks)) - 1)]
    try:
        drain()
    finally:
        waiting.clear()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return [results[number] for number in range(len(tasks))]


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

    def bound(start: int) -> Callable[[], Result]:
        return lambda: task(start, min(start + length, size))

    return run_all([bound(start) for start in range(0, size, length)], threads)
