"""The prompts, and what keeps a user's text from being read as part of them."""

from __future__ import annotations

import json
import re
import string
from dataclasses import dataclass

from prp_active.judges.base import BARE, DEFAULT_CONCURRENCY, Judge, Request, Setting
from prp_active.judges.excerpt import ending, excerpt_with_metadata

PAIR = (
    "Which passage is {criterion} the query {query}?\n\n"
    "Passage A: {first}\n\nPassage B: {second}\n\n{reply}"
)
SINGLE = "Query: {query}\n\nPassage: {first}\n\nDoes the passage answer the query? Say Yes or No."

_FIELD = re.compile(r"\{(query|first|second|criterion|reply)\}")
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\u200b\ufeff\ud800-\udfff]")
_LABEL = re.compile(r"(passage\s{1,8}[AB])[\s*]{0,8}:", re.IGNORECASE)
# A server does not say which tokens are special, so these are those of the usual chat templates.
_CONTROL_TOKENS = re.compile(
    r"<[|\uff5c][^\s<>]{1,60}>|<\w{1,30}\|>|<</?SYS>>|<(?:start|end)_of_\w+>|<extra_id_\d+>"
    r"|</?(?:s|think|tool_call|tool_response)>|<(?:bos|eos|pad|sop|eop)>"
    r"|\[/?(?:INST|SYSTEM_PROMPT|THINK|TOOL_CALLS|TOOL_RESULTS|AVAILABLE_TOOLS|gMASK)\]"
)
_DIGITS_AND_SIGNS = (string.digits + string.punctuation + "\n").encode()
_QUERY_TOKENS = 600


def defuse(text: str, control_tokens: re.Pattern[str] = _CONTROL_TOKENS) -> str:
    """The same text, except for what could end a chat turn or pass for a passage's label."""
    labelled = _LABEL.sub(r"(\1)", _INVISIBLE.sub(" ", text))
    return control_tokens.sub(lambda token: f"{token[0][0]} {token[0][1:]}", labelled).strip()


def estimate_tokens(text: str) -> int:
    """Four bytes a token holds roughly for words; a digit or a sign is often one by itself."""
    encoded = text.encode(errors="replace")
    others = len(encoded.translate(None, _DIGITS_AND_SIGNS))
    return len(encoded) - others + -(-others // 4)


@dataclass(frozen=True)
class Wording:
    """The question to ask: the default, the user's criterion, or the user's whole prompt."""

    criterion: str | None = None
    prompt: str | None = None

    def __post_init__(self) -> None:
        if self.criterion is not None and self.prompt is not None:
            raise ValueError("give a criterion or a whole prompt, not both")
        if self.criterion is not None and not self.criterion.strip():
            raise ValueError('criterion is empty; it completes "Which passage is ...?"')
        for field in ("{first}", "{second}"):
            if self.prompt is not None and self.prompt.count(field) != 1:
                raise ValueError(
                    f"prompt must hold {field} once: it shows {{first}} as A and {{second}} as B, "
                    "and may show {query}"
                )


class PromptJudge(Judge):
    """A judge that puts its questions to a language model."""

    #: How the model is told to name its choice.
    reply_format = "Reply with one letter, A or B, and nothing else."
    #: The most of a passage that is shown.
    passage_tokens: int

    def __init__(
        self, name: str, wording: Wording, max_concurrency: int = DEFAULT_CONCURRENCY
    ) -> None:
        super().__init__(name, max_concurrency)
        self.wording = wording
        # A whole prompt of the user's own is the only one that is sent.
        self.rates_passages = wording.prompt is None
        self.compares_relevance = wording == Wording()

    def count_tokens(self, text: str) -> int:
        return estimate_tokens(text)

    def query_allowance(self) -> int:
        return _QUERY_TOKENS

    def passage_allowance(self, query: str) -> int:
        return self.passage_tokens

    def show_query(self, query: str) -> str:
        return ending(query, self.query_allowance(), self.count_tokens)

    def show(self, query: str, text: str, setting: Setting = BARE) -> str:
        allowance = self.passage_allowance(query)
        return excerpt_with_metadata(query, text, allowance, self.count_tokens, setting)

    def quote(self, text: str) -> str:
        return json.dumps(defuse(text), ensure_ascii=False)

    def request(self, query: str, *shown: str) -> Request:
        criterion = self.wording.criterion
        fields = {
            "query": self.quote(query),
            "criterion": f"{criterion}, given" if criterion else "more relevant to",
            "reply": self.reply_format,
            **dict(zip(("first", "second"), map(self.quote, shown), strict=False)),
        }
        is_pair = len(shown) == 2
        template = (self.wording.prompt or PAIR) if is_pair else SINGLE
        return Request((_FIELD.sub(lambda field: fields[field[1]], template),), is_pair)
