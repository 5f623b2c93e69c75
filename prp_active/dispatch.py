"""Sends one rerank's requests to its judge, within the budget and the deadline."""

from __future__ import annotations

import asyncio
import random
import time
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial

from prp_active import runtime
from prp_active.cache import AnswerCache, Entry, key_of
from prp_active.errors import JudgeError
from prp_active.evidence import Evidence
from prp_active.gate import Gate
from prp_active.judges.base import Adapted, CallFailed, Judge, Reply, Request

# Called with the calls finished and the budget.
Progress = Callable[[int, int], object]
UNUSABLE = "unusable answer"
_RETRIES = 2
# Enough to recover, should a new server refuse a whole round.
_AMPLE_BUDGET = 50
_FIRST_BACKOFF = 0.1


class Dispatcher:
    def __init__(
        self,
        judge: Judge,
        cache: AnswerCache | None,
        budget: int,
        deadline: float,
        on_progress: Progress | None = None,
    ) -> None:
        self.judge, self.budget, self.deadline = judge, budget, deadline
        self._cache, self._on_progress = cache, on_progress
        self._keys: dict[Request, bytes] = {}
        self._finished = 0
        self._is_refused = False
        self.evidence: dict[Request, Evidence] = {}
        self.calls = self.cached = self.prompt_tokens = self.completion_tokens = 0
        self.failures: Counter[str] = Counter()
        self.last_failure: CallFailed | None = None
        self.lost_in_a_row = 0
        #: Seconds until a rate limit lifts, where that is too long to wait.
        self.locked_out_for: float | None = None

    def not_cached(self, requests: Iterable[Request]) -> list[Request]:
        """Answer what the cache can, at the price that it had, and return the rest."""
        if self._cache is None:
            return list(requests)
        fingerprint, missing = self.judge.fingerprint(), []
        for request in requests:
            self._keys[request] = key_of(fingerprint, request)
            entry = self._cache.get(self._keys[request])
            if entry is None:
                missing.append(request)
            elif price := min(entry.calls, self.budget - self.calls):
                self.calls += price
                self.cached += price
                self._accept(request, entry.reply, price)
        return missing

    async def send(self, requests: list[Request]) -> None:
        """One round, all at once. Calls still out at the deadline are abandoned."""
        tasks = [asyncio.create_task(self._obtain(request)) for request in requests]
        wait = self.deadline - time.monotonic()
        try:
            done, _ = await asyncio.wait(
                tasks, timeout=min(wait, 1e9), return_when=asyncio.FIRST_EXCEPTION
            )
        finally:
            for task in tasks:
                task.cancel()
        for error in [task.exception() for task in done]:
            if error:
                raise error
        if abandoned := self.calls - self._finished:
            self.failures["timeout"] += abandoned

    async def _obtain(self, request: Request) -> None:
        gate, calls, losses = Gate.of(self.judge), 0, 0
        while True:
            is_sent = False
            try:
                async with gate.turn(self.deadline, self.budget >= _AMPLE_BUDGET):
                    if self._is_refused or self.calls >= self.budget:
                        return
                    self.calls, calls, is_sent = self.calls + 1, calls + 1, True
                    reply = await self._ask(request, gate)
                break
            except Adapted:
                gate.expects_refusal = True
                self._finish(1)
            except CallFailed as failure:
                self.last_failure = failure
                if not is_sent:
                    self.locked_out_for = failure.retry_after
                    return
                self.failures[failure.kind] += 1
                self.lost_in_a_row += 1
                self._finish(1)
                if not failure.retry or losses == _RETRIES or self.calls >= self.budget:
                    return
                await asyncio.sleep(_FIRST_BACKOFF * 3**losses * random.uniform(1, 2))
                losses += 1
        self._accept(request, reply, 1)
        if self._cache is not None:
            store = partial(self._cache.put, self._keys[request], Entry(reply, calls))
            await asyncio.shield(runtime.in_thread(store))

    async def _ask(self, request: Request, gate: Gate) -> Reply:
        try:
            reply = await self.judge.ask(request)
        except JudgeError:
            # The next request gets this one's turn before `send` can cancel it.
            self._is_refused = True
            raise
        except Adapted:
            raise
        except CallFailed as failure:
            gate.pause(failure.retry_after or 0)
            raise
        except Exception as error:
            raise CallFailed(type(error).__name__, retry=False) from error
        gate.note_reply()
        return reply

    def _accept(self, request: Request, reply: Reply, calls: int) -> None:
        self.lost_in_a_row = 0
        self.prompt_tokens += reply.prompt_tokens
        self.completion_tokens += reply.completion_tokens
        if reply.evidence is None:
            self.failures[UNUSABLE] += 1
        else:
            self.evidence[request] = reply.evidence
        self._finish(calls)

    def _finish(self, calls: int) -> None:
        self._finished += calls
        if self._on_progress:
            self._on_progress(self._finished, self.budget)

    def silence(self) -> JudgeError:
        """The error for a judge that gave no evidence at all."""
        kinds = ", ".join(f"{count} x {kind}" for kind, count in self.failures.most_common())
        message = f"{self.judge.name} gave no usable answer in {self.calls} calls"
        message += f" ({kinds})" if kinds else ""
        if self.locked_out_for:
            message += f"; its rate limit lifts in {self.locked_out_for:.0f} s"
        elif self.last_failure:
            message += "; check that it is running and reachable, and see this error's cause"
        elif self.failures:
            message += "; use a model that follows instructions, and a prompt that asks for A or B"
        else:
            message += "; the budget went on learning how to ask this server, so raise it"
        error = JudgeError(message)
        error.__cause__ = self.last_failure and (self.last_failure.__cause__ or self.last_failure)
        return error
