import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from fitmesh.geometry.caching import cached


class Holder:
    def __init__(self, work):
        self.work, self.calls = work, 0

    @cached
    def value(self):
        self.calls += 1
        return self.work()


def values_of(holders):
    with ThreadPoolExecutor(len(holders)) as pool:
        return list(pool.map(lambda holder: holder.value, holders))


def test_threads_that_ask_at_once_share_one_result():
    holder = Holder(lambda: time.sleep(0.05) or object())
    assert len(set(values_of(4 * [holder]))) == 1 and holder.calls == 1


def test_one_instance_does_not_wait_for_another():
    meeting = threading.Barrier(2, timeout=30)
    assert sorted(values_of([Holder(meeting.wait), Holder(meeting.wait)])) == [0, 1]


def test_a_failure_is_not_kept():
    divisors = iter([0, 2])
    holder = Holder(lambda: 1 / next(divisors))
    with pytest.raises(ZeroDivisionError):
        values_of([holder])
    assert values_of([holder]) == [0.5]
