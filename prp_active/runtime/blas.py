"""Keeps NumPy's BLAS to one thread while a strategy plans.

Its matrices are small: a thread pool doubles their CPU time, and spins against the judge's.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import ThreadpoolController

from prp_active import runtime


class _Limit:
    """The setting is the whole process's, so the last planner to leave restores it."""

    def __init__(self) -> None:
        self.pools = ThreadpoolController().select(threading_layer="pthreads").lib_controllers
        self.lock = threading.Lock()
        self.planners = 0
        self.usual_threads: list[int] = []

    def set_threads(self, counts: list[int]) -> None:
        for pool, count in zip(self.pools, counts, strict=True):
            pool.set_num_threads(count)
            # A recent threadpoolctl would now ignore every other thread, and so the last planner.
            if hasattr(pool, "clear_controlling_thread"):
                pool.clear_controlling_thread()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    limit = runtime.resource(_Limit, "limit", _Limit)
    with limit.lock:
        if not limit.planners:
            limit.usual_threads = [pool.num_threads for pool in limit.pools]
            limit.set_threads([1] * len(limit.pools))
        limit.planners += 1
    try:
        yield
    finally:
        with limit.lock:
            limit.planners -= 1
            if not limit.planners:
                limit.set_threads(limit.usual_threads)
