"""The prompts, and what keeps a user's text from being read as part of them."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass

from prp_active.judges.base import DEFAULT_CONCURRENCY, Judge, Request

PAIR = (
    "Which passage is {criterion} the query {query}?\n\n"
    "Passage A: {first}\n\nPassage B: {second}\n\n{reply}"
)
SINGLE = "Passage: {first}\n\nQuery: {query}\n\nDoes the passage answer the query? Say Yes or No."

_FIELD = re.compile(r"\{(query|first|second|criterion|reply)\}")
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\u200b\ufeff\ud800-\udfff]")
# What opens a special token or a chat turn: </s>, <|im_start|>, [INST].
_MARKER = re.compile(r"<(?=\S)|\[(?=/?[A-Z_]+\])")
_LABEL = re.compile(r"(passage(?:\s{0,8}[AB])?|\bquery)[\s*]{0,8}:", re.IGNORECASE)


def defuse(text: str) -> str:
    """The same words, with no marker or label that a prompt's structure is made of."""
    visible = _INVISIBLE.sub(" ", text)
    return _LABEL.sub(r"(\1)", _MARKER.sub(r"\g<0> ", visible)).strip()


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

    def __init__(
        self, name: str, wording: Wording, max_concurrency: int = DEFAULT_CONCURRENCY
    ) -> None:
        super().__init__(name, max_concurrency)
        self.wording = wording
        # "Is it relevant?" measures something else than a user's own question does.
        self.rates_passages = wording == Wording()

    def quote(self, text: str) -> str:
        return json.dumps(text, ensure_ascii=False)

    def request(self, query: str, *shown: str) -> Request:
        criterion = self.wording.criterion
        fields = {
            "query": self.quote(defuse(query)),
            "criterion": f"{criterion}, given" if criterion else "more relevant to",
            "reply": self.reply_format,
            **dict(zip(("first", "second"), map(self.quote, shown), strict=False)),
        }
        is_pair = len(shown) == 2
        template = (self.wording.prompt or PAIR) if is_pair else SINGLE
        return Request((_FIELD.sub(lambda field: fields[field[1]], template),), is_pair)
