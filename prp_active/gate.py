"""Decides when a request may go to a judge. One gate serves all the queries on that judge."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from prp_active import runtime
from prp_active.judges.base import CallFailed, Judge

# A caller is better served by the order so far than by a longer wait.
LONGEST_PAUSE = 20.0
# How long requests wait for the scout: until it is likely back, or just for a quick refusal.
_SCOUT_PATIENCE, _HEAD_START = 1.0, 0.08


class Gate:
    def __init__(self, judge: Judge) -> None:
        self._slots = asyncio.Semaphore(judge.max_concurrency)
        self._paused_until = 0.0
        self._is_scouted = not judge.needs_scouting
        self.expects_refusal = judge.expects_refusal
        self._scout: tuple[float, asyncio.Event] | None = None

    @classmethod
    def of(cls, judge: Judge) -> Gate:
        return runtime.resource(judge, "gate", lambda: cls(judge))

    def pause(self, seconds: float) -> None:
        """Honour a Retry-After on behalf of every query."""
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    def note_reply(self) -> None:
        self._is_scouted = True

    @asynccontextmanager
    async def turn(self, deadline: float, can_lose_a_round: bool) -> AsyncIterator[None]:
        async with self._slots, self._scouting(deadline, can_lose_a_round):
            while (wait := self._paused_until - time.monotonic()) > 0:
                if wait > LONGEST_PAUSE:
                    raise CallFailed("rate limit", retry=False, retry_after=wait)
                await asyncio.sleep(wait)
            yield

    @asynccontextmanager
    async def _scouting(self, deadline: float, can_lose_a_round: bool) -> AsyncIterator[None]:
        """Until one request has succeeded they go singly, so that a refusal is paid for once."""
        patience = min(_SCOUT_PATIENCE, (deadline - time.monotonic()) / 3)
        while not self._is_scouted and self._scout:
            started, returned = self._scout
            is_hasty = can_lose_a_round and not self.expects_refusal
            if (wait := started + (_HEAD_START if is_hasty else patience) - time.monotonic()) <= 0:
                break
            # Not wait_for, which in Python 3.11 can swallow a cancellation.
            with suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await returned.wait()
        if self._is_scouted or self._scout:
            yield
            return
        self._scout = time.monotonic(), (returned := asyncio.Event())
        try:
            yield
        finally:
            self._scout = None
            returned.set()
