import threading

import pytest

from kmeanspp.threads import over_ranges, run_all


def test_tasks_run_side_by_side_even_when_nested():
    everyone = threading.Barrier(6, timeout=30)
    first, second = run_all([lambda: run_all([everyone.wait] * 3, 3)] * 2, 2)
    assert sorted(first + second) == list(range(6))


def test_a_helpers_error_reaches_the_caller_and_the_pool_lives_on():
    both, caller = threading.Barrier(2, timeout=30), threading.current_thread()

    def task():
        both.wait()
        return 1 / (threading.current_thread() is caller)

    with pytest.raises(ZeroDivisionError):
        run_all([task, task], 2)
    assert sorted(run_all([both.wait] * 2, 2)) == [0, 1]


@pytest.mark.parametrize("threads", [1, 2, 7, 64])
@pytest.mark.parametrize("work", [1e3, 1e6, 1e10])
def test_ranges_cover_each_item_once_in_order(threads, work):
    ranges = over_ranges(range, 10_001, work, threads, step=64)
    assert [item for part in ranges for item in part] == list(range(10_001))
    assert all(part.start % 64 == 0 for part in ranges)
