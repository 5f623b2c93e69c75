"""What calls cost. A ledger holds one rerank to its budgets, at prices that a tariff learns."""

import math
from collections import deque
from statistics import fmean
from typing import NamedTuple

from prp_active import runtime
from prp_active.judges.base import Judge, Reply, Request

_REMEMBERED_CALLS = 64
# A server's tokens over our count of them, until it has reported some: usually, and at most.
_USUAL_RATIO, _HIGHEST_RATIO = 0.94, 1.25
_RATIO_MARGIN = 1.02


class _Bill(NamedTuple):
    #: The prompt tokens that the judge reported, over those that were counted beforehand.
    ratio: float
    completion_tokens: int


class Tariff:
    """What a judge's recent calls have cost, and given, over all its queries."""

    def __init__(self, is_hosted: bool) -> None:
        self._bills: deque[_Bill] = deque(maxlen=_REMEMBERED_CALLS)
        self._usual, self._highest = (_USUAL_RATIO, _HIGHEST_RATIO) if is_hosted else (1.0, 1.0)
        self._margin = _RATIO_MARGIN if is_hosted else 1.0
        #: Whether its last rerank got little but bare verdicts, which take more calls.
        self.gives_verdicts = False

    @classmethod
    def of(cls, judge: Judge) -> Tariff:
        return runtime.resource(judge, "tariff", lambda: cls(judge.is_hosted))

    def note(self, counted: int, reply: Reply) -> None:
        if reply.prompt_tokens and counted:
            self._bills.append(_Bill(reply.prompt_tokens / counted, reply.completion_tokens))

    def expected(self, counted: float, calls: int = 1) -> float:
        """The tokens of so many calls, whose prompts count to `counted` together."""
        bills = self._bills.copy() or [_Bill(self._usual, 1)]
        ratio, completion_tokens = map(fmean, zip(*bills, strict=True))
        return ratio * counted + completion_tokens * calls

    def at_most(self, counted: float, written: int = 1) -> int:
        bills = self._bills.copy() or [_Bill(self._highest, 1)]
        ratio, completion_tokens = map(max, zip(*bills, strict=True))
        return int(math.ceil(self._margin * ratio * counted) + max(completion_tokens, written))


class Ledger:
    """A call's cost is reserved before it is sent, and settled when it ends."""

    def __init__(self, judge: Judge, budget: int, token_budget: float = math.inf) -> None:
        self._judge, self.tariff = judge, Tariff.of(judge)
        self.budget, self._token_budget = budget, token_budget
        self.calls = 0
        #: Reserved, or charged.
        self.tokens = 0
        self._reserved: dict[Request, tuple[int, int]] = {}

    @property
    def calls_left(self) -> int:
        return self.budget - self.calls

    @property
    def tokens_left(self) -> float:
        return self._token_budget - self.tokens

    @property
    def affordable_calls(self) -> int:
        """Those that the tokens left will pay for, at the prices of the calls so far."""
        if self.tokens_left == math.inf or not self.tokens:
            return self.calls_left
        return max(0, min(self.calls_left, int(self.tokens_left * self.calls / self.tokens)))

    def reserve(self, request: Request) -> bool:
        """Whether the request may be sent."""
        # Counting with a local model's tokenizer takes time, and its tariff has nothing to learn.
        is_counted = self._judge.is_hosted or self._token_budget < math.inf
        counted = self._judge.count_prompt(request) if is_counted else 0
        written = request.form.written_tokens if self._judge.is_hosted else 1
        price = self.tariff.at_most(counted, written) if self._token_budget < math.inf else 0
        if not self._charge(1, price):
            return False
        self._reserved[request] = counted, price
        return True

    def settle(self, request: Request, reply: Reply | None, may_be_billed: bool = True) -> None:
        """A call whose tokens are not reported keeps its price, unless the server refused it."""
        counted, price = self._reserved.pop(request)
        if reply and reply.prompt_tokens:
            self.tariff.note(counted, reply)
            self.tokens += reply.prompt_tokens + reply.completion_tokens - price
        elif not may_be_billed:
            self.tokens -= price

    def charge_cached(self, request: Request, reply: Reply, calls: int) -> bool:
        """At the price that it had, so that warm and cold runs agree."""
        tokens = reply.prompt_tokens + reply.completion_tokens
        if not tokens and self._token_budget < math.inf:
            tokens = self.tariff.at_most(self._judge.count_prompt(request))
        return self._charge(calls, tokens)

    def _charge(self, calls: int, tokens: int) -> bool:
        if not 0 < calls <= self.calls_left or tokens > self.tokens_left:
            return False
        self.calls, self.tokens = self.calls + calls, self.tokens + tokens
        return True
