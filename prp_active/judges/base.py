"""What a judge is: text in, evidence out."""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from prp_active.errors import check_count, check_positive
from prp_active.evidence import LARGEST_GROUP, Reading
from prp_active.features.boilerplate import Boilerplate
from prp_active.features.text import estimate_tokens, with_metadata
from prp_active.judges.forms import COMPARISON, Form

DEFAULT_CONCURRENCY = 32
#: The kinds of `CallFailed` that the throttle learns from.
RATE_LIMIT, TIMEOUT = "rate limit", "timeout"
_SHORT_WINDOW_SECONDS = 5


class Setting(NamedTuple):
    """What comes with a passage: its metadata, and what it shares with the other candidates."""

    metadata: str = ""
    shared_text: Boilerplate = Boilerplate()
    shared_metadata: Boilerplate = Boilerplate()
    #: What a token budget leaves for it.
    most_tokens: int = sys.maxsize


BARE = Setting()


class Request(NamedTuple):
    """One call's content. Equal requests have equal answers, so this is also the cache's key."""

    texts: tuple[str, ...]
    form: Form


class Quota(NamedTuple):
    """What rate-limit headers say, in calls."""

    limit: float
    remaining: float
    #: Seconds until all of the limit is there again.
    reset: float

    def seconds_until(self, calls: int) -> float:
        """From the call that reported this, until `calls` more are allowed."""
        if calls <= self.remaining:
            return 0.0
        if self.reset <= _SHORT_WINDOW_SECONDS or self.limit <= self.remaining:
            return self.reset if calls <= self.limit else math.inf
        # Too long to wait out, and the large providers refill theirs continuously.
        return self.reset * (calls - self.remaining) / (self.limit - self.remaining)


class Reply(NamedTuple):
    """`evidence` is None where the judge answered without choosing."""

    evidence: Reading | None
    prompt_tokens: int = 0
    completion_tokens: int = 0
    quota: Quota | None = None


class Concurrency(NamedTuple):
    """The most calls in flight, leaving out those that are older than `hung_after` seconds."""

    calls: int
    hung_after: float = math.inf


class CallFailed(Exception):
    """One request was lost. `kind` goes into results and logs, so it holds no text or key."""

    def __init__(
        self,
        kind: str,
        *,
        retry: bool = True,
        retry_after: float | None = None,
        advice: str = "the judge raised that",
    ) -> None:
        super().__init__(kind)
        self.kind = kind
        self.retry = retry
        self.retry_after = retry_after
        self.advice = advice


class Adapted(Exception):
    """The judge learned how its server wants to be asked: send the request again."""

    def __init__(self, reply: Reply | None = None) -> None:
        #: What the wasted request cost.
        self.reply = reply or Reply(None)


class Judge(ABC):
    """Subclasses implement `ask`. The budget, retries, cache and limit are applied around it."""

    #: The kinds of question that it can answer.
    forms: Sequence[Form] = (COMPARISON,)
    #: The most passages that it weighs well in one call.
    largest_group = LARGEST_GROUP
    #: Whether its comparisons are of relevance, and not by a criterion of the user's own.
    compares_relevance = True
    #: Whether it is given no criterion, task or prompt at all.
    asks_plainly = True
    #: Whether a server that may limit its rate answers it, so that it starts slowly.
    is_hosted = False
    #: Whether a call far later than the others is a straggler, and not just next in a queue.
    answers_independently = True
    #: Without it, the rate is learned.
    requests_per_minute: float | None = None
    #: The seconds after which `ask` gives a call up, if it ever does.
    request_timeout: float | None = None

    def __new__(cls, *_: Any, **__: Any) -> Self:
        # A dataclass never calls `__init__`, and would take class attributes for its defaults.
        judge = super().__new__(cls)
        defaults = {"name": cls.__name__, "max_concurrency": DEFAULT_CONCURRENCY}
        vars(judge).update({key: value for key, value in defaults.items() if not hasattr(cls, key)})
        return judge

    def __init__(self, name: str, max_concurrency: int = DEFAULT_CONCURRENCY) -> None:
        check_count("max_concurrency", max_concurrency, 1)
        self.name = name
        self.max_concurrency = max_concurrency

    def set_pace(self, requests_per_minute: float | None, request_timeout: float | None) -> None:
        for name, value in (
            ("requests_per_minute", requests_per_minute),
            ("request_timeout", request_timeout),
        ):
            if value is not None:
                check_positive(name, value)
        self.requests_per_minute, self.request_timeout = requests_per_minute, request_timeout

    def concurrency(self) -> Concurrency:
        return Concurrency(self.max_concurrency)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # Copies of a reranker share the model, the client and the concurrency limit.
        return self

    def load(self) -> None:  # noqa: B027
        """Do any slow set-up now, so that it fails early and no query waits for it."""

    def fingerprint(self) -> str:
        """All that decides an answer besides the request. Only a cache needs it."""
        raise ValueError(
            f"a cache cannot tell {self.name} from other judges: give a Judge a fingerprint() "
            'method, or wrap a function as FunctionJudge(function, name="a name and version")'
        )

    def check_query(self, query: str) -> None:  # noqa: B027
        """Raise `UnreadableQueryError` for a query that this judge cannot take."""

    def can_read(self, text: str) -> bool:
        return True

    def show_query(self, query: str) -> str:
        """The query as it will be given to `show` and `request`."""
        return query

    def show(self, query: str, text: str, setting: Setting = BARE) -> str:
        """A passage as it will appear in requests."""
        return with_metadata(text, setting.metadata)

    def form_for(self, size: int) -> Form:
        for form in self.forms:
            if len(form.slots) == size:
                return form
        raise ValueError(f"{self.name} cannot be asked about {size} passages at once")

    def reworded(self, criterion: str) -> Self:
        """A twin that writes its requests by another criterion. This judge still sends them."""
        raise ValueError(f"{self.name} asks its own question; it takes no criterion")

    def group_room(self, query: str) -> int:
        """The tokens that one call has for all of its passages."""
        return sys.maxsize

    def request(self, query: str, *shown: str, form: Form | None = None) -> Request:
        """By default, in the form that it has for so many passages."""
        return Request((query, *shown), form or self.form_for(len(shown)))

    def count_tokens(self, text: str) -> int:
        return estimate_tokens(text)

    def count_prompt(self, request: Request) -> int:
        """The request's prompt tokens, as far as they can be counted before it is sent."""
        return sum(map(self.count_tokens, request.texts))

    @abstractmethod
    async def ask(self, request: Request) -> Reply:
        """Send exactly one request. Raise `CallFailed` if it is lost, `JudgeError` if all will be.

        Runs on an event loop that all judges share, so it must not block.
        """
