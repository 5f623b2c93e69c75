"""Decides when a request may go to a judge. One throttle serves all the queries on that judge."""

import asyncio
import math
import time
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from prp_active import runtime
from prp_active.engine.pacing import Latencies, Run
from prp_active.judges.base import RATE_LIMIT, TIMEOUT, CallFailed, Judge, Quota, Reply
from prp_active.runtime.fair_queue import FairQueue

# A caller is better served by the order so far than by a longer wait.
_LONGEST_WAIT = 20.0
# One wrong Retry-After must not shut a server out for hours.
_LONGEST_PAUSE = 50.0
# Timers fire late. Gaps shorter than this are made up for, so that a high rate is kept.
_TIMER_SLACK = 0.005
# Allowed for a request to reach the server, whose clock for a quota starts there.
_TRANSIT_SECONDS = 0.05


class LockedOut(Exception):
    """The server has asked for a longer pause than a rerank waits."""


@dataclass(eq=False)
class Flight:
    """One request's turn."""

    number: int
    sent: float
    run: Run


class Throttle:
    def __init__(self, judge: Judge) -> None:
        self._judge = weakref.proxy(judge)
        self.latencies = Latencies(judge.request_timeout)
        self._waiting: FairQueue[tuple[asyncio.Future[Flight | None], Callable[[], bool]]]
        self._waiting = FairQueue()
        self._flights: dict[Flight, None] = {}  # Oldest first.
        self._sent = 0
        self._timer: asyncio.TimerHandle | None = None
        self._next_send = self._paused_until = self._asked_until = 0.0
        self._run = Run()
        self._refused_run: Run | None = None
        self._backoff = 0.0
        self._quota: tuple[Quota, Flight] | None = None

    @classmethod
    def of(cls, judge: Judge) -> Throttle:
        return runtime.resource(judge, "throttle", lambda: cls(judge))

    async def acquire(self, query: Hashable, is_wanted: Callable[[], bool]) -> Flight | None:
        """A turn to `release` afterwards, or None if it is no longer wanted when it comes."""
        turn: asyncio.Future[Flight | None] = asyncio.get_running_loop().create_future()
        self._waiting.push(query, (turn, is_wanted))
        self._admit()
        try:
            return await turn
        except asyncio.CancelledError:
            if not turn.cancelled() and not turn.exception() and (flight := turn.result()):
                self.release(flight)
            raise

    def release(self, flight: Flight) -> None:
        del self._flights[flight]
        self._admit()

    def note_reply(self, flight: Flight, reply: Reply) -> None:
        flight.run.answered += 1
        self.latencies.note(flight.sent, time.monotonic(), is_answered=True)
        if not self._quota or self._quota[1].number < flight.number:
            self._quota = (reply.quota, flight) if reply.quota else None

    def note_failure(self, flight: Flight, failure: CallFailed) -> None:
        now, run, wait = time.monotonic(), flight.run, failure.retry_after
        if failure.kind == TIMEOUT:
            self.latencies.note(flight.sent, now, is_answered=False)
        elif failure.kind == RATE_LIMIT:
            run.refused += 1
            if run is self._run:
                doubled = 0 if run.answered else min(2 * self._backoff, _LONGEST_PAUSE)
                self._backoff = max(run.first_backoff, doubled)
                self._refused_run, self._run = run, Run()
            wait = min(self._backoff if wait is None else wait, _LONGEST_PAUSE)
            if run is self._refused_run:
                self._run.limit = run.next_limit(wait)
        self._asked_until = max(self._asked_until, now + (failure.retry_after or wait or 0))
        self._paused_until = max(self._paused_until, now + min(wait or 0, _LONGEST_PAUSE))

    def _admit(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        while self._waiting:
            (turn, is_wanted), now = self._waiting.peek(), time.monotonic()
            if turn.done():
                pass
            elif not is_wanted():
                turn.set_result(None)
            elif self._paused_until - now > _LONGEST_WAIT:
                turn.set_exception(self._lockout(now))
            elif (wait := self._earliest_send(now) - now) > 0:
                if wait < math.inf:
                    self._timer = turn.get_loop().call_later(wait, self._admit)
                return
            else:
                turn.set_result(self._take_off(now))
            self._waiting.pop()

    def _lockout(self, now: float) -> LockedOut:
        return LockedOut(
            f"the pause that it asked for lifts in {self._asked_until - now:.0f} s, "
            f"and it is tried again in {self._paused_until - now:.0f} s"
        )

    def _earliest_send(self, now: float) -> float:
        return max(self._paused_until, self._next_send, self._room_at(), self._quota_at(now))

    def _room_at(self) -> float:
        """When fewer than the most calls will be in flight, leaving out those taken for hung."""
        most, hung_after = self._judge.concurrency()
        most = min(most, self.latencies.capacity, self._run.burst if self._is_paced else math.inf)
        if len(self._flights) < most:
            return 0.0
        return [*self._flights][-int(most)].sent + float(hung_after)

    def _quota_at(self, now: float) -> float:
        if self._quota is None:
            return 0.0
        quota, flight = self._quota
        if not (wait := quota.seconds_until(self._sent - flight.number + 1)):
            return 0.0
        at = flight.sent + _TRANSIT_SECONDS + wait
        # A call in flight will bring newer headers. With none, one goes to fetch them.
        latest = flight.sent + _TRANSIT_SECONDS + min(quota.reset, _LONGEST_WAIT)
        return at if self._flights else min(at, latest)

    @property
    def _is_paced(self) -> bool:
        """Whether the rate is ours to learn: neither the user nor the headers have given it."""
        if self._judge.requests_per_minute:
            return False
        return bool(self._refused_run or (self._judge.is_hosted and not self._quota))

    def _take_off(self, now: float) -> Flight:
        gap = self._run.next_gap()
        if self._judge.requests_per_minute:
            gap = 60 / self._judge.requests_per_minute
        elif not self._is_paced:
            gap = 0.0
        self._next_send = max(self._next_send, now - _TIMER_SLACK * (gap < _TIMER_SLACK)) + gap
        self._sent += 1
        flight = Flight(self._sent, now, self._run)
        self._flights[flight] = None
        return flight
