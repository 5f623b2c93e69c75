"""Reads any client's error, and says whether it costs one call or ends the rerank.

It goes by the attributes that clients share, along the whole chain of causes.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from prp_active.errors import JudgeError
from prp_active.judges.base import RATE_LIMIT, TIMEOUT, CallFailed
from prp_active.judges.hosted import rate_headers

_BAD_KEY = re.compile(
    r"(invalid|incorrect|missing|expired|no)[ _]((x )?api[ _]?key|token|credentials)"
    r"|(api[ _]?key|security token)[\w ]{0,30}(not valid|invalid|expired)|unrecognizedclient"
)
_NO_QUOTA = re.compile(r"insufficient_quota|billing_hard_limit|credit balance")
_NO_MODEL = re.compile(
    r"model_not_found|(invalid|not a valid|unknown)[ _]model|model identifier is invalid"
)
_FLAGGED = re.compile(r"flagged|moderation|content[ _](filter|policy|management)|guardrail")
_TOO_LONG = re.compile(
    r"context[ _]?(length|size|window|overflow)|(prompt|input|request)( is)? too (long|large)"
    r"|too many (input )?tokens(?! please wait)|maximum number of tokens"
)
_DROPPED = re.compile("Disconnected|Reset|Closed|BrokenPipe|(Protocol|Read|Write|Payload)Error")
_QUOTED_WORDS = 4


@dataclass(frozen=True)
class Fault:
    status: int | None
    #: All that the server or the client said, as lower-case words, less what it quotes of ours.
    complaint: str
    quotes_prompt: bool
    has_body: bool
    retry_after: float | None
    #: The class names of the error and its causes, outermost first.
    classes: list[list[str]]

    @classmethod
    def of(cls, error: BaseException, prompt: str = "") -> Fault:
        chain = _causes(error)
        bodies = [body for each in chain if (body := _body(each))]
        said = " ".join(_strings(bodies)) or " ".join(map(str, chain))
        complaint = _without_quotes(words := _words(said), _words(prompt))
        headers: Any = next(filter(None, map(_headers, chain)), {})
        # Google gives the wait in the body.
        delay = re.search(r"retryDelay\W+([\d.]+s)", said)
        return cls(
            status_of(error),
            " ".join(complaint),
            len(complaint) < len(words),
            bool(bodies),
            rate_headers.seconds(delay[1]) if delay else rate_headers.retry_after(headers),
            [[kind.__name__ for kind in type(each).__mro__] for each in chain],
        )

    @property
    def is_too_long(self) -> bool:
        return self.status == 413 or (self.status != 429 and bool(_TOO_LONG.search(self.complaint)))

    @property
    def is_flagged(self) -> bool:
        return self.status in (400, 403, 422, 451) and bool(_FLAGGED.search(self.complaint))

    @property
    def may_name_a_setting(self) -> bool:
        return not (self.status == 429 or self.is_flagged or self._network_failure())

    @property
    def is_unexplained(self) -> bool:
        """Whether neither the passages nor the server's state account for it."""
        return self.may_name_a_setting and not self.is_too_long and self.status in (None, 400, 422)

    @property
    def is_from_client(self) -> bool:
        """Whether it is how a client refuses its arguments, before it sends anything."""
        kinds = {*self.classes[0]}
        is_of_a_reply = self.status or self.has_body or "ValidationError" in kinds
        return not is_of_a_reply and bool(
            kinds & {"TypeError", "ValueError", "NotImplementedError"}
        )

    def outcome(self, judge: str) -> JudgeError | CallFailed:
        """The server's own words are left out: they may quote the key or the passages."""
        status, complaint = self.status, self.complaint
        if self.is_flagged:
            advice = "the provider's content filter refused those passages"
            return CallFailed(f"HTTP {status}", retry=False, advice=advice)
        if status == 401 or (status in (400, 403) and _BAD_KEY.search(complaint)):
            return JudgeError(f"{judge} refused the API key (HTTP {status}); check it")
        if status == 402 or (status and _NO_QUOTA.search(complaint)):
            return JudgeError(
                f"{judge} has no quota left (HTTP {status}); check the plan and billing"
            )
        if status == 404 or (status == 400 and _NO_MODEL.search(complaint)):
            return JudgeError(
                f"{judge}: model not found (HTTP {status}); check its name, and the base URL, "
                "which usually ends in /v1"
            )
        if self.is_too_long:
            advice = "the prompt is longer than the server's context length; lower passage_tokens"
            return CallFailed("context length exceeded", retry=False, advice=advice)
        if status == 429:
            advice = "lower the load on this key, or give its limit as requests_per_minute"
            return CallFailed(RATE_LIMIT, retry_after=self.retry_after, advice=advice)
        if status == 403:
            advice = "check that the API key has the rights to use this model"
            return CallFailed("HTTP 403", retry=False, advice=advice)
        if status and (status >= 500 or status in (408, 409)):
            advice = "the server is failing or overloaded"
            return CallFailed(f"HTTP {status}", retry_after=self.retry_after, advice=advice)
        if status:
            advice = "the server refused the request"
            return CallFailed(f"HTTP {status}", retry=False, advice=advice)
        advice = "the client failed, or the reply was no chat completion"
        unread = CallFailed(f"bad reply: {self.classes[0][0]}", advice=advice)
        return self._network_failure() or unread

    def _network_failure(self) -> CallFailed | None:
        if self.status:
            return None
        # The deepest decides: openai's aiohttp transport wraps a lost connection as a timeout.
        for names in map(" ".join, reversed(self.classes)):
            if "Timeout" in names and not re.search("Connect(ion)?Timeout", names):
                advice = "it is slower than request_timeout allows; raise that"
                return CallFailed(TIMEOUT, retry=False, advice=advice)
            if re.search("Connect|Transport|OSError", names):
                advice = "check that it is running and reachable"
                if any(_DROPPED.search(each[0]) for each in self.classes):
                    advice = "the server, or a proxy before it, closed the connection"
                return CallFailed("connection error", advice=advice)
        return None


def status_of(error: BaseException) -> int | None:
    for each in _causes(error):
        response = getattr(each, "response", None)
        for status in (
            getattr(each, "status_code", None),
            getattr(response, "status_code", None),
            _boto_metadata(response).get("HTTPStatusCode"),
            getattr(each, "code", None),
        ):
            if isinstance(status, int) and 400 <= status < 600:
                return int(status)
    return None


def _causes(error: BaseException | None) -> list[BaseException]:
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__
    return chain


def _boto_metadata(response: Any) -> Mapping[str, Any]:
    return response.get("ResponseMetadata", {}) if isinstance(response, Mapping) else {}


def _headers(error: BaseException) -> Any:
    response = getattr(error, "response", None)
    own = getattr(error, "headers", None) or getattr(response, "headers", None)
    return own or _boto_metadata(response).get("HTTPHeaders")


def _body(error: BaseException) -> Any:
    """`str(error)` is often only the status, where the body is not of the expected shape."""
    if body := getattr(error, "body", None) or getattr(error, "details", None):
        return body
    if error.args and isinstance(error.args[0], Mapping):
        return error.args[0]  # LangChain's, for an error that came with a 200.
    try:
        return getattr(error, "response").json()  # noqa: B009
    except Exception:
        return None


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            if key != "input":  # Where pydantic's errors repeat the request.
                yield from [str(key), *_strings(inner)]
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _strings(inner)
    elif value is not None:
        yield str(value)


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", re.sub(r"\\+n", " ", text.lower()))


def _without_quotes(words: list[str], prompt: list[str]) -> list[str]:
    """A passage about temperature, quoted back, is no complaint about the temperature."""

    def shingles(text: list[str]) -> list[tuple[str, ...]]:
        return [*zip(*(text[at:] for at in range(_QUOTED_WORDS)), strict=False)]

    ours = set(shingles(prompt))
    starts = [at for at, shingle in enumerate(shingles(words)) if shingle in ours]
    quoted = {at + step for at in starts for step in range(_QUOTED_WORDS)}
    return [word for at, word in enumerate(words) if at not in quoted]
