"""What hosted judges share: finding out how a server wants to be asked, and reading its reply."""

from __future__ import annotations

import re
from abc import abstractmethod
from typing import NamedTuple, TypedDict, Unpack

from prp_active.errors import JudgeError, check_count, check_positive
from prp_active.evidence import TIE
from prp_active.judges import faults, parsing
from prp_active.judges.base import DEFAULT_CONCURRENCY, Adapted, Reply, Request
from prp_active.judges.prompts import PromptJudge, Wording

# Room for a verdict with a short explanation, and for one that comes after thinking.
TEXT_TOKENS, THINKING_TOKENS = 256, 4096
_REASONING_MODEL = re.compile(r"\b(o\d|gpt-[5-9])\b")


class Dialect(NamedTuple):
    """How to ask. It starts at the cheapest way, and gives up one thing at each refusal."""

    top_logprobs: int = 20
    max_tokens: int = 1
    #: Ollama ignores `max_completion_tokens`, and reasoning models refuse `max_tokens`.
    limit_name: str = "max_tokens"
    sets_temperature: bool = True

    def for_text(self) -> Dialect:
        return self._replace(top_logprobs=0, max_tokens=max(self.max_tokens, TEXT_TOKENS))

    def after_refusal(self, complaint: str) -> Dialect:
        """The dialect without what the server complained of; itself if that is nothing known."""
        dialect = self
        if "top_logprobs" in complaint and self.top_logprobs > 5 and re.search(r"\b5\b", complaint):
            dialect = dialect._replace(top_logprobs=5)
        elif re.search("log[ _]?prob", complaint):
            dialect = dialect.for_text()
        if "temperature" in complaint:
            dialect = dialect._replace(sets_temperature=False)
        if dialect == self and re.search("max_(completion_|output_)?tokens", complaint):
            if self.limit_name == "max_tokens" and re.search("support|instead", complaint):
                return self._replace(limit_name="max_completion_tokens")
            if self.max_tokens < THINKING_TOKENS and "context" not in complaint:
                return self._replace(top_logprobs=0, max_tokens=THINKING_TOKENS)
        return dialect


class Completion(NamedTuple):
    text: str
    #: Of the first token.
    alternatives: parsing.Alternatives = ()
    is_cut_short: bool = False
    prompt_tokens: int = 0
    completion_tokens: int = 0


class ChatOptions(TypedDict, total=False):
    criterion: str | None
    prompt: str | None
    passage_tokens: int
    request_timeout: float
    max_concurrency: int


class ChatJudge(PromptJudge):
    needs_scouting = True

    def __init__(self, name: str, dialect: Dialect, **options: Unpack[ChatOptions]) -> None:
        if unknown := options.keys() - ChatOptions.__annotations__.keys():
            raise TypeError(f"{type(self).__name__} has no option {', '.join(sorted(unknown))}")
        wording = Wording(options.get("criterion"), options.get("prompt"))
        super().__init__(name, wording, options.get("max_concurrency", DEFAULT_CONCURRENCY))
        # Two of these and the longest query fit the 4,096 tokens past which Ollama silently cuts.
        self.passage_tokens = options.get("passage_tokens", 1400)
        self.request_timeout = options.get("request_timeout", 30.0)
        check_count("passage_tokens", self.passage_tokens, 16)
        check_positive("request_timeout", self.request_timeout)
        self.dialect = dialect
        self.expects_refusal = bool(_REASONING_MODEL.search(name))
        self._has_read_logprobs = False

    @abstractmethod
    async def complete(self, prompt: str, dialect: Dialect) -> Completion:
        """Send one request, within `request_timeout`."""

    async def ask(self, request: Request) -> Reply:
        dialect = self.dialect
        try:
            completion = await self.complete(request.texts[0], dialect)
        except JudgeError:
            raise
        except Exception as error:
            status = faults.status_of(error)
            if status in (400, 403, 422):
                # A server may quote the prompt, whose words are no complaint.
                complaint = str(error).lower().partition("passage")[0]
                self._adapt(dialect, dialect.after_refusal(complaint))
            # A refused key may be quoted too, and tracebacks get logged.
            cause = None if status in (401, 403) else error
            raise faults.classify(error, self.name) from cause

        evidence = None
        if completion.alternatives and not parsing.opens_with_an_article(completion.text):
            evidence = parsing.read_alternatives(completion.alternatives, request.is_pair)
            self._has_read_logprobs |= evidence is not None
        is_declined = bool(completion.alternatives) and parsing.declines(completion.alternatives)
        # One token of a longer reply may be the start of "A good question".
        if evidence is None and not (completion.is_cut_short and dialect.max_tokens == 1):
            evidence = parsing.read_text(completion.text, request.is_pair)
        if evidence is None and parsing.finds_a_tie(completion.text, completion.alternatives):
            evidence = TIE if request.is_pair else None
        if evidence is None and not is_declined and not self._has_read_logprobs:
            if completion.is_cut_short:
                roomier = dialect._replace(max_tokens=THINKING_TOKENS)
                self._adapt(dialect, dialect.for_text() if dialect.max_tokens == 1 else roomier)
        elif evidence and not completion.alternatives and not self._has_read_logprobs:
            self.dialect = self.dialect.for_text()
        return Reply(evidence, completion.prompt_tokens, completion.completion_tokens)

    def _adapt(self, used: Dialect, better: Dialect) -> None:
        if better != used:
            if self.dialect == used:
                self.dialect = better
            raise Adapted
