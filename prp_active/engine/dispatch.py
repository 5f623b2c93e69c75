"""Sends one rerank's requests to its judge, within the budget and the deadline."""

from __future__ import annotations

import asyncio
import math
import random
import time
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial

from prp_active import runtime
from prp_active.engine.cache import AnswerCache, Entry, key_of
from prp_active.engine.throttle import Flight, LockedOut, Throttle
from prp_active.errors import JudgeError
from prp_active.evidence import Evidence
from prp_active.judges.base import RATE_LIMIT, TIMEOUT, Adapted, CallFailed, Judge, Reply, Request

# Called with the calls finished and the budget.
Progress = Callable[[int, int], object]
UNUSABLE, STRAGGLER = "unusable answer", "straggler"
_RETRIES = 2
_FIRST_BACKOFF = 0.1
# Losses in a row at which a rerank gives up, before its first answer and after it.
_MOST_FIRST_LOSSES, _MOST_LOSSES, _MOST_FIRST_TIMEOUTS = 12, 30, 3
_MOST_STRAGGLERS = 0.25
# Under this latency a judge is on this machine, where a late call only shows that it is busy.
_LOCAL_LATENCY, _LOCAL_PATIENCE = 0.02, 1.0


class Dispatcher:
    """Its coroutines run on the background loop. The rest may be called from any thread."""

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
        self._throttle = Throttle.of(judge)
        self._keys: dict[Request, bytes] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._round: set[Request] = set()
        self._flights: dict[Request, Flight] = {}
        self._finished = self._lost_in_a_row = 0
        self._fatal: BaseException | None = None
        self._examples: dict[str, CallFailed] = {}
        self.evidence: dict[Request, Evidence] = {}
        self.calls = self.cached = self.prompt_tokens = self.completion_tokens = 0
        self.failures: Counter[str] = Counter()
        #: Set, to say so, when the server has asked for a pause that is too long to wait.
        self.lockout: str | None = None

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

    @property
    def is_hopeless(self) -> bool:
        if not self.evidence and self.failures[TIMEOUT] >= _MOST_FIRST_TIMEOUTS:
            return True
        most = _MOST_LOSSES if self.evidence else _MOST_FIRST_LOSSES
        # Failures come back sooner than answers do.
        return self._lost_in_a_row >= most + len(self._flights)

    @property
    def has_stragglers(self) -> bool:
        return bool(self._tasks)

    async def send(self, requests: list[Request], leaves_stragglers: bool = False) -> None:
        """One round, all at once. Calls still out at the deadline are abandoned.

        Stragglers that it leaves may yet add to `evidence`, until `abandon` is called.
        """
        self._round = set(requests)
        pending = {asyncio.create_task(self._obtain(request)) for request in requests}
        self._tasks |= pending
        changed, changed_at = asyncio.Event(), time.monotonic()

        def settle(task: asyncio.Task[None]) -> None:
            nonlocal changed_at
            self._tasks.discard(task)
            pending.discard(task)
            error = None if task.cancelled() else task.exception()
            self._fatal = self._fatal or error
            changed_at = time.monotonic()
            changed.set()

        for task in pending:
            task.add_done_callback(settle)
        try:
            while pending and not self._fatal and (now := time.monotonic()) < self.deadline:
                until = self.deadline
                if leaves_stragglers and len(pending) <= max(1, _MOST_STRAGGLERS * len(requests)):
                    until = min(until, self._overdue_at(len(pending), changed_at, now))
                if until <= now:
                    return
                timer = asyncio.get_running_loop().call_later(min(until - now, 1e9), changed.set)
                changed.clear()
                try:
                    await changed.wait()
                finally:
                    timer.cancel()
        except asyncio.CancelledError:
            await self.abandon()
            raise
        finally:
            self._round = set()
        if pending or self._fatal:
            await self.abandon()
        if self._fatal:
            raise self._fatal

    def _overdue_at(self, pending: int, last_reply: float, now: float) -> float:
        """When the round's last calls will be far later than this judge's calls usually are."""
        if not (self.evidence and self.judge.answers_independently):
            return math.inf
        median, slow = map(self._throttle.latencies.quantile, (0.5, 0.9))
        sent = [flight.sent for request, flight in self._flights.items() if request in self._round]
        patience = median / 2 if median > _LOCAL_LATENCY else _LOCAL_PATIENCE
        if len(sent) < pending:
            return now + patience  # Some have yet to be sent.
        return max(max(sent) + max(2 * median, 1.5 * slow), last_reply + patience)

    async def abandon(self) -> None:
        """Stop the calls that are still out, and count them as lost."""
        for task in self._tasks:
            task.cancel()
        if self._flights and not self._fatal:
            is_late = time.monotonic() >= self.deadline
            self._count(TIMEOUT if is_late else STRAGGLER, len(self._flights))
        self._tasks, self._flights = set(), {}

    def _wants(self, request: Request) -> bool:
        is_over = self._fatal or self.calls >= self.budget or self.is_hopeless
        return request in self._round and not is_over

    async def _obtain(self, request: Request) -> None:
        calls = losses = 0
        while True:
            try:
                if (reply := await self._attempt(request)) is None:
                    return
                break
            except LockedOut as lockout:
                self.lockout = str(lockout)
                return
            except Adapted as lesson:
                self._spend(lesson.reply, 1)
            except CallFailed as failure:
                self._examples[failure.kind] = failure
                self._count(failure.kind)
                self._spend(Reply(None), 1)
                if not failure.retry or losses == _RETRIES or not self._wants(request):
                    return
                if failure.kind != RATE_LIMIT:  # The throttle waits those out.
                    await asyncio.sleep(_FIRST_BACKOFF * 3**losses * random.uniform(1, 2))
                losses += 1
            calls += 1
        self._accept(request, reply, 1)
        if self._cache is not None:
            store = partial(self._cache.put, self._keys[request], Entry(reply, calls + 1))
            await asyncio.shield(runtime.in_thread(store))

    async def _attempt(self, request: Request) -> Reply | None:
        """One request, or None if by its turn it is no longer to be sent."""
        flight = await self._throttle.acquire(self, partial(self._wants, request))
        if flight is None:
            return None
        try:
            if not self._wants(request):
                return None
            self.calls += 1
            self._flights[request] = flight
            reply = await self.judge.ask(request)
        except JudgeError as error:
            self._fatal = self._fatal or error  # Now, or the next request would get this turn.
            raise
        except Adapted:
            self._lost_in_a_row += 1
            raise
        except CallFailed as failure:
            self._throttle.note_failure(flight, failure)
            # A burst that meets a rate limit is one loss, however many calls were in it.
            self._lost_in_a_row += failure.kind != RATE_LIMIT or flight.run.refused == 1
            raise
        except Exception as error:
            self._lost_in_a_row += 1
            raise CallFailed(type(error).__name__, retry=False) from error
        else:
            self._throttle.note_reply(flight, reply)
            return reply
        finally:
            self._flights.pop(request, None)
            self._throttle.release(flight)

    def _accept(self, request: Request, reply: Reply, calls: int) -> None:
        if reply.evidence is None:
            self._count(UNUSABLE)
            self._lost_in_a_row = 0 if self.evidence else self._lost_in_a_row + 1
        else:
            self.evidence[request] = reply.evidence
            self._lost_in_a_row = 0
        self._spend(reply, calls)

    def _count(self, kind: str, calls: int = 1) -> None:
        # A new counter, because the planner's thread may be reading the old one.
        self.failures = self.failures + Counter({kind: calls})

    def _spend(self, reply: Reply, calls: int) -> None:
        self.prompt_tokens += reply.prompt_tokens
        self.completion_tokens += reply.completion_tokens
        self._finished += calls
        if self._on_progress:
            self._on_progress(self._finished, self.budget)

    def explain_losses(self) -> str:
        """The lost calls by cause, and what to do about the commonest."""
        causes = self.failures.most_common()
        text = f" ({', '.join(f'{count} x {kind}' for kind, count in causes)})" if causes else ""
        if self.lockout:
            return f"{text}; {self.lockout}"
        if not causes:
            return f"{text}; the budget went on learning how to ask this server, so raise it"
        if failure := self._examples.get(causes[0][0]):
            return f"{text}; {failure.advice}"
        if causes[0][0] == UNUSABLE:
            return f"{text}; use a model that follows instructions, and ask it for A or B"
        return f"{text}; the rerank ended before they were answered"

    def no_evidence_error(self) -> JudgeError:
        kinds = (kind for kind, _ in self.failures.most_common() if kind in self._examples)
        failure = self._examples.get(next(kinds, ""))
        cause = failure and failure.__cause__
        error = JudgeError(
            f"{self.judge.name} gave no usable answer in {self.calls} calls{self.explain_losses()}"
            + ("; see this error's cause" if cause else "")
        )
        error.__cause__ = cause
        return error
