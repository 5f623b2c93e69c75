"""The prompts, and what keeps a user's text from being read as part of them."""

import json
import re
from typing import Self

from prp_active.judges.base import BARE, DEFAULT_CONCURRENCY, Judge, Request, Setting
from prp_active.judges.excerpt import ending, excerpt_with_metadata
from prp_active.judges.forms import FORMS, Form, Wording

_FIELD = re.compile(r"\{(\w+)\}")
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\u200b\ufeff\ud800-\udfff]")
_LABEL = re.compile(r"(passage\s{1,8}[A-U])[\s*]{0,8}:", re.IGNORECASE)
# A server does not say which tokens are special, so these are those of the usual chat templates.
_CONTROL_TOKENS = re.compile(
    r"<[|\uff5c][^\s<>]{1,60}>|<\w{1,30}\|>|<</?SYS>>|<(?:start|end)_of_\w+>|<extra_id_\d+>"
    r"|</?(?:s|think|tool_call|tool_response)>|<(?:bos|eos|pad|sop|eop)>"
    r"|\[/?(?:INST|SYSTEM_PROMPT|THINK|TOOL_CALLS|TOOL_RESULTS|AVAILABLE_TOOLS|gMASK)\]"
)
_QUERY_TOKENS = 600


def defuse(text: str, control_tokens: re.Pattern[str] = _CONTROL_TOKENS) -> str:
    """The same text, except for what could end a chat turn or pass for a passage's label."""
    labelled = _LABEL.sub(r"(\1)", _INVISIBLE.sub(" ", text))
    return control_tokens.sub(lambda token: f"{token[0][0]} {token[0][1:]}", labelled).strip()


class PromptJudge(Judge):
    """A judge that puts its questions to a language model."""

    #: Whether it writes its reply from the start, and is not fed the lead of one.
    writes_replies = True
    #: The most of a passage that is shown.
    passage_tokens: int

    def __init__(
        self, name: str, wording: Wording, max_concurrency: int = DEFAULT_CONCURRENCY
    ) -> None:
        super().__init__(name, max_concurrency)
        self._word(wording)

    def _word(self, wording: Wording) -> None:
        self.wording = wording
        self.forms = [form for form in FORMS if form.template(wording)]
        self.compares_relevance = wording.is_about_relevance
        self.asks_plainly = wording == Wording()

    def reworded(self, criterion: str) -> Self:
        twin = object.__new__(type(self))  # Not `copy`, which would go through pickling's hooks.
        vars(twin).update(vars(self))
        twin._word(Wording(criterion, self.wording.prompt))
        return twin

    def caches_prefixes(self) -> bool:
        return True

    def query_allowance(self) -> int:
        return _QUERY_TOKENS

    def passage_allowance(self, query: str) -> int:
        return self.passage_tokens

    def show_query(self, query: str) -> str:
        return ending(query, self.query_allowance(), self.count_tokens)

    def show(self, query: str, text: str, setting: Setting = BARE) -> str:
        allowance = min(self.passage_allowance(query), setting.most_tokens)
        return excerpt_with_metadata(query, text, allowance, self.count_tokens, setting)

    def quote(self, text: str) -> str:
        return json.dumps(defuse(text), ensure_ascii=False)

    def request(self, query: str, *shown: str, form: Form | None = None) -> Request:
        form, criterion = form or self.form_for(len(shown)), self.wording.criterion
        fields = {"query": self.quote(query), "reply": form.reply_format(self.writes_replies)}
        fields |= zip(form.slots, map(self.quote, shown), strict=True)
        if criterion:
            fields |= {
                "criterion": " ".join(defuse(criterion).split()),
                "task": self.quote(criterion),
            }
        template = form.template(self.wording, self.caches_prefixes()) or ""
        return Request((_FIELD.sub(lambda field: fields.get(field[1], field[0]), template),), form)
