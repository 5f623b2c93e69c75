"""Finds out how a server wants to be asked, in at most three wasted calls.

Every setting of ours is an optimisation. A refusal that names one changes that one; a refusal that
names none is a step towards the model as its user configured it.
"""

import re
from typing import NamedTuple

MOST_WASTED_CALLS = 3
# The least limit that all servers take; room for a verdict with a reason; room to think first.
LEAST_TOKENS, TEXT_TOKENS, THINKING_TOKENS = 16, 256, 4096
_EFFORTS = ("none", "minimal", "low", "medium", "high")
_REASONING_MODEL = re.compile(r"\b(o\d|gpt-[5-9])\b")
_THOUGHT = "effort|reasoning|think"
_LIMIT = re.compile(r"max_?(completion_?|output_?)?tokens|num_predict|(token|output) limit")


class Dialect(NamedTuple):
    """What a request sets. It starts at the cheapest: one token, with its alternatives."""

    top_logprobs: int = 20
    max_tokens: int | None = 1
    #: Ollama ignores `max_completion_tokens`, and OpenAI's reasoning models refuse `max_tokens`.
    limit_name: str = "max_tokens"
    sets_temperature: bool = True
    reasoning_effort: str | None = None
    #: For a framework's model.
    stops_streaming: bool = False
    stops_retries: bool = False

    def with_room(self, tokens: int) -> Dialect:
        return self._replace(max_tokens=self.max_tokens and max(self.max_tokens, tokens))

    def bare(self) -> Dialect:
        """The same request as the user's own would be."""
        return AS_GIVEN._replace(stops_retries=self.stops_retries)


AS_GIVEN = Dialect(top_logprobs=0, max_tokens=None, sets_temperature=False)


class Negotiation:
    """One judge's dialect, and how it changes. Until it `is_settled`, requests go singly."""

    def __init__(self, first: Dialect, model: str = "", can_set_effort: bool = True) -> None:
        self._first, self._can_set_effort = first, can_set_effort
        self._is_reasoning_model = bool(_REASONING_MODEL.search(model))
        self._start()

    def _start(self) -> None:
        self.dialect, self.is_settled = self._first, False
        self._wasted, self._was_refused, self._has_tried_effort = 0, False, False
        if self._is_reasoning_model and self._first.top_logprobs:
            self.dialect = self._for_reasoning(self._first, "max_completion_tokens")

    def answered(self, used: Dialect, has_logprobs: bool, has_thought: bool) -> None:
        """The server took this dialect, and its reply could be read as it was."""
        if used != self.dialect:
            return
        self.is_settled, self._was_refused = True, False
        self._has_tried_effort |= used.reasoning_effort is not None
        if not has_logprobs:
            # They are still asked for: a router may send the next request elsewhere.
            self.dialect = used.with_room(THINKING_TOKENS if has_thought else TEXT_TOKENS)
        # Less thought is worth a refusal or two, if there are that many to spare.
        if has_thought and self._may_ask_for_effort(used) and self._wasted < MOST_WASTED_CALLS - 1:
            self.dialect, self.is_settled = self.dialect._replace(reasoning_effort="none"), False

    def cut_short(self, used: Dialect, has_thought: bool) -> bool:
        """The reply ended before its verdict. Says whether asking again may mend that."""
        if used.max_tokens is None or (self.is_settled and used.max_tokens >= THINKING_TOKENS):
            return False
        if used.max_tokens >= THINKING_TOKENS:
            better = used._replace(max_tokens=None)
        elif has_thought or used.max_tokens >= TEXT_TOKENS:
            better = used.with_room(THINKING_TOKENS)
        else:
            better = used.with_room(TEXT_TOKENS)
        if self.is_settled and self.dialect == used:
            self.dialect = better  # More room harms no other reply.
            return True
        if has_thought and self._may_ask_for_effort(used):
            better = better._replace(reasoning_effort="none")
        return self._adopt(used, better)

    def refused(self, used: Dialect, complaint: str, is_sent: bool = True) -> bool:
        """Says whether the complaint names a setting of ours, so that asking again may mend it."""
        self._has_tried_effort |= used.reasoning_effort is not None
        if (better := self._without(used, complaint)) == used:
            return False
        if self.is_settled and used == self.dialect and not self._was_refused:
            self._was_refused = True  # What has worked is not given up for one odd reply.
            return True
        return self._adopt(used, better, complaint, is_sent)

    def overflowed(self, used: Dialect) -> bool:
        """The context was too short. Says whether the room that we asked for may be why."""
        if (used.max_tokens or 0) < TEXT_TOKENS:
            return False
        return self._adopt(used, used._replace(max_tokens=None))

    def failed(self, used: Dialect) -> bool:
        """An error with no known cause. Says whether there is a plainer dialect to ask in."""
        if self.is_settled or used != self.dialect:
            return used != self.dialect
        only_logprobs = used.bare()._replace(
            top_logprobs=min(used.top_logprobs, 5), stops_streaming=used.stops_streaming
        )
        for plainer in (only_logprobs, used.bare(), AS_GIVEN):
            if plainer != used:
                return self._adopt(used, plainer)
        self._start()  # Our settings were not the cause.
        return False

    def _adopt(
        self, used: Dialect, better: Dialect, complaint: str = "", is_wasted: bool = True
    ) -> bool:
        if used != self.dialect:
            return True  # Another call has already taught this.
        self._wasted += is_wasted
        if self._wasted >= MOST_WASTED_CALLS and better != AS_GIVEN:
            # The next must be taken, so it holds only what the server has just offered.
            effort, is_capped = better.reasoning_effort, better.top_logprobs < used.top_logprobs
            better = better.bare()._replace(
                reasoning_effort=effort if effort in complaint.split() else None,
                top_logprobs=better.top_logprobs if is_capped and complaint else 0,
            )
        self.dialect, self.is_settled, self._was_refused = better, False, False
        return True

    def _without(self, used: Dialect, complaint: str) -> Dialect:
        """`used`, less what the complaint names."""
        dialect, words = used, complaint.split()
        if used.top_logprobs and re.search("log[ _]?prob", complaint):
            caps = [int(word) for word in words if re.fullmatch("[0-9]{1,2}", word)]
            cap = max((each for each in caps if each < used.top_logprobs), default=0)
            if cap > 1 and re.search("most|max|less|between|exceed|greater|range|up to", complaint):
                dialect = dialect._replace(top_logprobs=cap)
            elif "reasoning" in complaint and self._may_ask_for_effort(used):
                dialect = self._for_reasoning(dialect)
            else:
                room = THINKING_TOKENS if used.reasoning_effort else TEXT_TOKENS
                dialect = dialect.with_room(room)._replace(top_logprobs=0)
        if "temperature" in complaint:
            dialect = dialect._replace(sets_temperature=False)
        if dialect != used:
            return dialect  # Such a complaint may mention the other settings in passing.
        names_limit = used.max_tokens and _LIMIT.search(complaint)
        if used.reasoning_effort and re.search("effort" if names_limit else _THOUGHT, complaint):
            return _with_next_effort(used, complaint)
        if used.max_tokens and names_limit:
            is_unknown = re.search("instead|support", complaint) and "16" not in words
            if used.limit_name == "max_tokens" and is_unknown:
                return self._for_reasoning(used, "max_completion_tokens")
            if re.search("reached|finish", complaint) and used.max_tokens < THINKING_TOKENS:
                return self._for_reasoning(used).with_room(THINKING_TOKENS)
            is_small = used.max_tokens < LEAST_TOKENS
            return used._replace(max_tokens=LEAST_TOKENS if is_small else None)
        return used._replace(stops_streaming=False) if re.search(r"\bstream", complaint) else used

    def _may_ask_for_effort(self, dialect: Dialect) -> bool:
        return self._can_set_effort and not (self._has_tried_effort or dialect.reasoning_effort)

    def _for_reasoning(self, dialect: Dialect, limit_name: str | None = None) -> Dialect:
        """With its thinking off, a reasoning model may give log-probabilities like any other."""
        dialect = dialect._replace(
            limit_name=limit_name or dialect.limit_name, sets_temperature=False
        )
        if self._may_ask_for_effort(dialect):
            return dialect.with_room(LEAST_TOKENS)._replace(reasoning_effort="none")
        return dialect.with_room(THINKING_TOKENS)


def _with_next_effort(used: Dialect, complaint: str) -> Dialect:
    higher = _EFFORTS[_EFFORTS.index(used.reasoning_effort or "none") + 1 :]
    effort = next((each for each in higher if each in complaint.split()), None)
    if effort is None and re.search("unknown|unrecogni|extra|not permitted|parameter", complaint):
        return used.with_room(THINKING_TOKENS)._replace(reasoning_effort=None)
    if effort is None and "low" in higher:
        effort = "low"
    # A model that has to think gives no log-probabilities of its verdict.
    return used.with_room(THINKING_TOKENS)._replace(
        reasoning_effort=effort, top_logprobs=0, sets_temperature=False
    )
