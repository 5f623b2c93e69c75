"""What a rerank returns."""

from dataclasses import dataclass, field
from typing import Literal

from prp_active.evidence import Reading

type StopReason = Literal[
    "budget",
    "token budget",
    "settled",
    "timeout",
    "rate limit",
    "failures",
    "nothing to rank",
    "error",
]
#: How much of a passage is quoted, unless more is asked for.
SHOWN_CHARACTERS = 240


@dataclass(frozen=True)
class Call:
    """One request to the judge, or one answer from the cache."""

    #: The input indexes, as they were presented: one for a rating, two or more to compare.
    shown: tuple[int, ...]
    #: From 1.
    round: int
    #: What the judge was shown of each.
    texts: tuple[str, ...] = field(repr=False)
    #: `Evidence` for the first passage or for "yes", or a group's `Choices` among places in
    #: `shown`. None if the call was lost.
    answer: Reading | None = None
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached: bool = False
    #: Why it gave no answer.
    lost: str | None = None

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens


@dataclass(frozen=True)
class Attribution:
    """The parts of a candidate's standing in the model, where about 0 is the list's average."""

    #: From the answers about it.
    own_answers: float
    #: From the answers about passages that resemble it.
    similar_passages: float
    first_stage: float
    #: Whether its wins lifted it above the place that the sum would give it.
    is_promoted: bool = False
    #: From the scorer or cross-encoder that was given as `prior`.
    scorer: float = 0.0


@dataclass(frozen=True)
class Estimate:
    """What a rerank is expected to take."""

    calls: int
    rounds: int
    tokens: int


@dataclass(frozen=True)
class Hit:
    """One of the top n. `index` is its place in the input, from 0."""

    index: int
    text: str
    #: In 0..1, falling with rank. Where there is a `relevance` it estimates that, and can be
    #: compared between reranks; otherwise it compares the hits of one query only.
    score: float
    #: The chance that it belongs in the top n, where the strategy estimates that.
    top_probability: float | None = None
    #: The chance that it answers the query, where the judge rated passages.
    relevance: float | None = None
    #: Its place in the prior's order, from 0.
    prior_rank: int = 0
    #: With the default strategy, `hybrid` and `listwise`.
    attribution: Attribution | None = None


@dataclass(frozen=True)
class Result:
    """The ranking, what it cost, and the calls behind it. It displays itself in a notebook."""

    #: The top n, best first.
    hits: list[Hit]
    #: Every input index, best first.
    order: list[int]
    #: Requests sent, with retries, and answers from the cache.
    calls: int
    rounds: int
    stop_reason: StopReason
    #: How many of the calls the cache answered.
    cached: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    seconds: float = 0.0
    #: Calls that gave no evidence, counted by cause.
    failures: dict[str, int] = field(default_factory=dict)
    #: The logits that the judge adds for the passage shown first.
    position_bias: float | None = None
    #: Indexes of passages that the judge cannot read. They keep their places.
    unreadable: list[int] = field(default_factory=list)
    #: Indexes of readable passages that were in no call that the judge answered.
    unseen: list[int] = field(default_factory=list)
    #: Set when the judge gave no evidence or preferred nothing: the order is the first stage's.
    error: str | None = None
    #: Set when lost calls left passages unread, or were more than a fifth of all. It says why.
    degraded: str | None = None
    #: How many answers were a bare choice, with no probability.
    verdicts: int = 0
    #: Every call, in order. It holds passages, so it is left out of `repr`, and never logged.
    trace: list[Call] = field(default_factory=list, repr=False, compare=False)

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    def explain(self, *indexes: int, most_characters: int | None = SHOWN_CHARACTERS) -> str:
        """Why each hit is where it is, as plain text that is safe to print.

        Args:
            indexes: Input indexes to explain in place of the hits, such as one that fell.
            most_characters: How much of each text to quote. None quotes all that the judge saw.

        Raises:
            ValueError: For an index that is no candidate's.
        """
        from prp_active.explanation import Explanation

        return Explanation(self, most_characters).as_text(indexes)

    def _repr_html_(self) -> str:
        from prp_active.explanation import Explanation

        return Explanation(self).as_html()
