"""Sends one rerank's requests to its judge, within the budget and the deadline."""

import asyncio
import math
import random
import time
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial

from prp_active import runtime
from prp_active.engine.cache import AnswerCache, Entry, key_of
from prp_active.engine.ledger import Ledger
from prp_active.engine.throttle import Flight, LockedOut, Throttle
from prp_active.errors import JudgeError
from prp_active.evidence import Reading
from prp_active.judges.base import RATE_LIMIT, TIMEOUT, Adapted, CallFailed, Judge, Reply, Request

# Told of each call's end: the request, its reply, why it was lost, and whether it was cached.
type Report = Callable[[Request, Reply, str | None, bool], object]
UNUSABLE, STRAGGLER = "unusable answer", "straggler"
# Why a call gave no answer, where that is no failure of the judge's.
_NEGOTIATION, _ENDED, _RETRIED = "negotiation", "the rerank ended", "retried"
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
        ledger: Ledger,
        deadline: float,
        report: Report = lambda *_: None,
    ) -> None:
        self.judge, self.ledger, self.deadline = judge, ledger, deadline
        self._cache, self._report = cache, report
        self._throttle = Throttle.of(judge)
        self._keys: dict[Request, bytes] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._round: set[Request] = set()
        self._flights: dict[Request, Flight] = {}
        self._lost_in_a_row = 0
        self._settled = asyncio.Event()
        self._fatal: BaseException | None = None
        self._examples: dict[str, CallFailed] = {}
        self.evidence: dict[Request, Reading] = {}
        self.failures: Counter[str] = Counter()
        #: Set, to say so, when the server has asked for a pause that is too long to wait.
        self.lockout: str | None = None
        #: Whether the token budget has kept a call from being made.
        self.is_out_of_tokens = False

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
            elif calls := min(entry.calls, self.ledger.calls_left):
                if not self.ledger.charge_cached(request, entry.reply, calls):
                    self.is_out_of_tokens = True
                    continue
                for _ in range(calls - 1):
                    self._report(request, Reply(None), _RETRIED, True)
                self._accept(request, entry.reply, cached=True)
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
            await self.abandon(is_cancelled=True)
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

    async def abandon(self, is_cancelled: bool = False) -> None:
        """Stop the calls that are still out, and count them as lost."""
        for task in self._tasks:
            task.cancel()
        abandoned, self._tasks, self._flights = self._flights, set(), {}
        kind = TIMEOUT if time.monotonic() >= self.deadline else STRAGGLER
        for request in abandoned:
            self._lose(request, _ENDED if self._fatal or is_cancelled else kind)

    def _wants(self, request: Request) -> bool:
        is_over = self._fatal or not self.ledger.calls_left or self.is_hopeless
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
                self._lose(request, _NEGOTIATION, lesson.reply)
            except CallFailed as failure:
                self._examples[failure.kind] = failure
                self._lose(request, failure.kind)
                if not failure.retry or losses == _RETRIES or not self._wants(request):
                    return
                if failure.kind != RATE_LIMIT:  # The throttle waits those out.
                    await asyncio.sleep(_FIRST_BACKOFF * 3**losses * random.uniform(1, 2))
                losses += 1
            calls += 1
        self._accept(request, reply, cached=False)
        if self._cache is not None:
            store = partial(self._cache.put, self._keys[request], Entry(reply, calls + 1))
            await asyncio.shield(runtime.in_thread(store))

    async def _turn(self, request: Request) -> Flight | None:
        """With its cost reserved. None if by then the request is no longer to be sent."""
        while flight := await self._throttle.acquire(self, partial(self._wants, request)):
            if self._wants(request) and self.ledger.reserve(request):
                return flight
            self._throttle.release(flight)
            if not self._wants(request):
                break
            if not self._flights:
                self.is_out_of_tokens = True
                break
            # Calls in flight usually cost less than was reserved for them.
            self._settled.clear()
            await self._settled.wait()
        return None

    async def _attempt(self, request: Request) -> Reply | None:
        """One request, or None if it is not sent."""
        if (flight := await self._turn(request)) is None:
            return None
        self._flights[request] = flight
        reply, may_be_billed = None, True
        try:
            reply = await self.judge.ask(request)
        except JudgeError as error:
            self._fatal = self._fatal or error  # Now, or the next request would get this turn.
            self._lose(request, _ENDED)
            raise
        except Adapted as lesson:
            reply, may_be_billed = lesson.reply, False
            self._lost_in_a_row += 1
            raise
        except CallFailed as failure:
            may_be_billed = failure.kind == TIMEOUT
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
            self.ledger.settle(request, reply, may_be_billed)
            self._settled.set()
            self._throttle.release(flight)

    def _accept(self, request: Request, reply: Reply, cached: bool) -> None:
        if reply.evidence is None:
            self._lost_in_a_row = 0 if self.evidence else self._lost_in_a_row + 1
            self._lose(request, UNUSABLE, reply)
        else:
            self.evidence[request] = reply.evidence
            self._lost_in_a_row = 0
            self._report(request, reply, None, cached)

    def _lose(self, request: Request, kind: str, reply: Reply | None = None) -> None:
        if kind not in (_NEGOTIATION, _ENDED):
            # A new counter, because the planner's thread may be reading the old one.
            self.failures = self.failures + Counter([kind])
        self._report(request, reply or Reply(None), kind, False)

    def _causes(self) -> list[tuple[str, int]]:
        # Ties go by name: `most_common` would leave them to the order in which replies came.
        return sorted(self.failures.items(), key=lambda cause: (-cause[1], cause[0]))

    def explain_losses(self) -> str:
        """The lost calls by cause, and what to do about the commonest."""
        causes = self._causes()
        text = f" ({', '.join(f'{count} x {kind}' for kind, count in causes)})" if causes else ""
        if self.lockout:
            return f"{text}; {self.lockout}"
        if not causes:
            return f"{text}; the budget went on learning how to ask this server, so raise it"
        if failure := self._examples.get(causes[0][0]):
            return f"{text}; {failure.advice}"
        if causes[0][0] == UNUSABLE:
            return f"{text}; use a model that follows instructions, and a prompt that names labels"
        return f"{text}; the rerank ended before they were answered"

    def no_evidence_error(self) -> JudgeError:
        kinds = (kind for kind, _ in self._causes() if kind in self._examples)
        failure = self._examples.get(next(kinds, ""))
        cause = failure and failure.__cause__
        error = JudgeError(
            f"{self.judge.name} gave no usable answer in {self.ledger.calls} calls"
            + self.explain_losses()
            + ("; see this error's cause" if cause else "")
        )
        error.__cause__ = cause
        return error
