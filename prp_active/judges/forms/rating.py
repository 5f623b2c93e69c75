"""Is this passage relevant?"""

import re

from prp_active.evidence import Evidence
from prp_active.judges import parsing
from prp_active.judges.forms.base import Form
from prp_active.judges.forms.wording import Wording

_QUERY, _PASSAGE = "Query: {query}\n\n", "Passage: {first}\n\n"
_QUESTION = "Does the passage answer the query? Say Yes or No."
_TASK_QUESTION = "Is the passage what the task seeks for the query? Say Yes or No."
_YES_OR_NO = re.compile(
    r"(?:\A|\banswer(?: is)?)\W*(yes|no)\s*(?:[.,;:!\n\u2014-]|\Z)", re.IGNORECASE
)


class Rating(Form):
    slots = ("first",)
    replies = "Yes", "No"
    labels = ("Yes", "yes"), ("No", "no")
    method = "relevance"

    def template(self, wording: Wording, caches_prefixes: bool = True) -> str | None:
        if wording.prompt:
            return None  # A whole prompt of the user's own is the only one that is sent.
        # Flan-T5, which can cache no prefix, rates a little better with the query last.
        shown = _QUERY + _PASSAGE if caches_prefixes else _PASSAGE + _QUERY
        if wording.is_task:
            return "Task: {task}\n\n" + shown + _TASK_QUESTION
        if wording.criterion:
            return "Passages are being ranked by which is {criterion}.\n\n" + shown + _QUESTION
        return shown + _QUESTION

    def read_text(self, text: str) -> Evidence | None:
        said = _YES_OR_NO.findall(parsing.spoken(text))
        return Evidence.verdict(said[-1].lower() == "yes") if said else None


RATING = Rating()
