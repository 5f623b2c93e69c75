"""What happens in a rerank, told once to whoever listens: the trace, progress, metrics."""

from collections.abc import Callable
from typing import NamedTuple

from prp_active.result import Call, StopReason


class RoundPlanned(NamedTuple):
    #: From 1.
    number: int
    calls: int


class CallEnded(NamedTuple):
    """It was answered, by the judge or the cache, or it was lost."""

    call: Call


class Stopped(NamedTuple):
    reason: StopReason


type Event = RoundPlanned | CallEnded | Stopped
type Listener = Callable[[Event], object]
# Called with the calls finished and the budget.
type Progress = Callable[[int, int], object]


class ProgressListener:
    def __init__(self, on_progress: Progress, budget: int) -> None:
        self._on_progress, self._budget, self._finished = on_progress, budget, 0

    def __call__(self, event: Event) -> None:
        if isinstance(event, CallEnded):
            self._finished += 1
            self._on_progress(self._finished, self._budget)
