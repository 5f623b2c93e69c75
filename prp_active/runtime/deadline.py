"""When a rerank's work must stop, for its threads, which cannot be stopped from outside."""

import asyncio
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from prp_active import runtime

#: Whether a cancelled rerank lasts until its thread has stopped, for callers that limit their work.
waits_for_threads: ContextVar[bool] = ContextVar("waits_for_threads", default=False)
_current: ContextVar[Deadline] = ContextVar("deadline")


class OutOfTime(Exception):
    """The rerank's timeout has passed, or its caller has cancelled it."""


class Deadline:
    def __init__(self, timeout: float | None = None) -> None:
        self.started = time.monotonic()
        self.at = self.started + (timeout or math.inf)

    @staticmethod
    def current() -> Deadline:
        return _current.get(_NEVER)

    @contextmanager
    def in_force(self) -> Iterator[Deadline]:
        with _current.set(self):
            yield self

    @property
    def seconds_left(self) -> float:
        return self.at - time.monotonic()

    async def run[T](self, work: Callable[[], T]) -> T:
        """In a thread. Cancelling this brings the deadline forward, which stops the work."""
        running = runtime.in_thread(work)
        try:
            # Not `shield`, which logs a late exception, and that may quote a passage.
            await asyncio.wait([running])
            return running.result()
        except asyncio.CancelledError:
            self.at = -math.inf
            if waits_for_threads.get():
                await asyncio.wait([running])
            raise
        finally:
            runtime.discard(running)

    def check(self) -> None:
        if self.seconds_left <= 0:
            raise OutOfTime


_NEVER = Deadline()
