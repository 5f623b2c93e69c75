"""What a server bears, learned from its refusals, headers and latency. No clock and no I/O."""

import math
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

# Slow start, in calls a second: the rate grows e-fold in 0.1 s, about the time a 429 takes.
_FIRST_RATE, _RATE_GAIN = 40.0, 10.0
# Where a 429 takes longer, no more than this many calls are staked on the first burst.
_FIRST_BURST = 8
# After a refusal the rate starts this far under the limit, and is past it one probe later.
_MARGIN, _PROBE_GAIN = 0.96, 0.05
_PROBE_SECONDS, _LEAST_PROBE_CALLS, _MOST_ROUGH_CALLS = 20, 40, 50
# A real limit is found in fewer steps. Refusals that outlast them do not depend on the rate.
_MOST_SLOWDOWNS, _STEP_DOWN = 4, 0.88
# After that, only a run that is mostly refusals, and this many, shows a limit.
_LEAST_FLOOD = 4
# The share of `request_timeout` that a call may spend in the server's queue.
_QUEUE_SHARE = 0.75


class Limit(NamedTuple):
    """What refusals have shown of a server's rate limit."""

    #: Calls a second, or None while no limit is known.
    rate: float | None = None
    #: Whether it was reached from below, and not just measured over a few calls.
    is_probed: bool = False
    #: The runs in a row that were refused before their rate had been raised.
    slowdowns: float = 0

    @property
    def is_noise(self) -> bool:
        """Whether refusals went on at every rate tried, as an overloaded server's do."""
        return self.slowdowns > _MOST_SLOWDOWNS


@dataclass
class Run:
    """The calls sent between two refusals."""

    limit: Limit = field(default_factory=Limit)
    calls: int = 0
    answered: int = 0
    refused: int = 0
    #: What its gaps add up to, which leaves out the time that nobody asked anything.
    seconds: float = 0.0

    @property
    def burst(self) -> float:
        """The most calls in flight."""
        is_untried = not (self.limit.rate or self.limit.is_noise) and self.answered < _FIRST_BURST
        return _FIRST_BURST if is_untried else math.inf

    @property
    def first_backoff(self) -> float:
        """Seconds to wait after a refusal that names none: two gaps, or the usual window."""
        return min(max(2 / (self.limit.rate or 1), 0.25), 1.0)

    def next_gap(self) -> float:
        gap = 1 / self._rate_after(self.calls)
        self.calls += 1
        self.seconds += gap
        return 0.0 if self.limit.is_noise else gap

    def _rate_after(self, calls: int) -> float:
        """Slow start, or growth that is flat near the last limit, as in TCP CUBIC."""
        if self.limit.rate is None:
            return _FIRST_RATE + _RATE_GAIN * calls
        probes = min(calls / self._probe_calls(), 10)
        return _MARGIN * self.limit.rate * math.exp(_PROBE_GAIN * probes**3)

    def _probe_calls(self) -> float:
        calls = max(_PROBE_SECONDS * (self.limit.rate or 0), _LEAST_PROBE_CALLS)
        # A limit measured over a few calls is rough, so it is tested sooner.
        return calls if self.limit.is_probed else min(calls / 2, _MOST_ROUGH_CALLS)

    def next_limit(self, wait: float) -> Limit:
        """For the next run, now that the server has asked for `wait` seconds."""
        last, accepted = self.limit, self.calls - self.refused
        if last.is_noise:
            if self.refused < max(_LEAST_FLOOD, self.calls / 2):
                return last
            last = Limit()
        if not accepted:
            # Still the same window of the server's, which says little about the rate.
            return last._replace(rate=last.rate and _STEP_DOWN * last.rate)
        if last.rate and accepted >= 0.7 * self._probe_calls():
            return Limit(self._rate_after(accepted), is_probed=True)
        # The first steps towards a real limit are very short runs too.
        slowdowns = last.slowdowns + min(1, accepted / _LEAST_FLOOD)
        # One refusal sets no limit, and nor do a few that cost less time than our own gaps.
        is_slight = self.refused <= 1 + self.calls / 8 and wait < self.seconds / 4
        is_first = self.refused == 1 and not last.slowdowns
        if slowdowns > _MOST_SLOWDOWNS or (not last.rate and (is_first or is_slight)):
            return Limit(slowdowns=slowdowns)
        measured = (accepted + 0.5) / (self.seconds + wait)
        # Waits are often rounded up to a second, and a probed limit is seldom far out.
        least = _STEP_DOWN * last.rate if last.rate and last.is_probed and slowdowns <= 2 else 0
        return Limit(max(measured, least), last.is_probed, slowdowns)


class Latencies:
    """A judge's recent calls: how long they take, and how many may be in flight."""

    def __init__(self, timeout: float | None) -> None:
        self._timeout = timeout
        self._spans: deque[tuple[float, float]] = deque(maxlen=128)
        self._throughputs: deque[float] = deque(maxlen=16)
        #: The calls in flight that the server would clear within the timeout, by Little's law.
        self.capacity = math.inf if timeout is None else 2.0

    def note(self, sent: float, ended: float, is_answered: bool) -> None:
        """A call was answered, or timed out."""
        ended = max(ended, sent + 1e-6)
        if is_answered:
            self._spans.append((sent, ended))
        if self._timeout is None:
            return
        # Counting only each call's part since `sent` never overrates a server that queues.
        cleared = sum(min(1, (end - sent) / (end - at)) for at, end in self._spans if end > sent)
        self._throughputs.append(cleared / (ended - sent))
        # The upper quartile, because the first calls of a burst see little of it cleared.
        throughput = sorted(self._throughputs)[len(self._throughputs) * 3 // 4]
        least = 2 if all(self._throughputs) else 1
        self.capacity = max(least, int(throughput * _QUEUE_SHARE * self._timeout))

    def quantile(self, share: float) -> float:
        seconds = sorted(ended - sent for sent, ended in self._spans)
        return seconds[int(share * (len(seconds) - 1))] if seconds else math.inf
