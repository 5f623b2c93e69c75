"""Keeps NumPy's BLAS to one thread while a strategy plans.

Its matrices are small: a thread pool doubles their CPU time, and spins against the judge's.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import ThreadpoolController

from prp_active import runtime


class _Limit:
    """The setting is the whole process's, so the last planner to leave restores it."""

    def __init__(self) -> None:
        self.pools = ThreadpoolController().select(threading_layer="pthreads")
        self.lock = threading.Lock()
        self.planners = 0
        self.restore = ExitStack()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    limit = runtime.resource(_Limit, "limit", _Limit)
    with limit.lock:
        if not limit.planners:
            limit.restore.enter_context(limit.pools.limit(limits=1))
        limit.planners += 1
    try:
        yield
    finally:
        with limit.lock:
            limit.planners -= 1
            if not limit.planners:
                limit.restore.close()
