"""Is this passage relevant?"""

from __future__ import annotations

import re

from prp_active.evidence import Evidence
from prp_active.judges import parsing
from prp_active.judges.forms.base import Form
from prp_active.judges.forms.wording import Wording

_PASSAGE = "Query: {query}\n\nPassage: {first}\n\n"
_PLAIN = _PASSAGE + "Does the passage answer the query? Say Yes or No."
_BY_PHRASE = "Passages are being ranked by which is {criterion}.\n\n" + _PLAIN
_BY_TASK = (
    "Task: {task}\n\n" + _PASSAGE + "Is the passage what the task seeks for the query? "
    "Say Yes or No."
)
_YES_OR_NO = re.compile(
    r"(?:\A|\banswer(?: is)?)\W*(yes|no)\s*(?:[.,;:!\n\u2014-]|\Z)", re.IGNORECASE
)


class Rating(Form):
    slots = ("first",)
    replies = "Yes", "No"
    labels = ("Yes", "yes"), ("No", "no")
    method = "relevance"

    def template(self, wording: Wording) -> str | None:
        if wording.prompt:
            return None  # A whole prompt of the user's own is the only one that is sent.
        if wording.criterion:
            return _BY_TASK if wording.is_task else _BY_PHRASE
        return _PLAIN

    def read_text(self, text: str) -> Evidence | None:
        said = _YES_OR_NO.findall(parsing.spoken(text))
        return Evidence.verdict(said[-1].lower() == "yes") if said else None


RATING = Rating()
