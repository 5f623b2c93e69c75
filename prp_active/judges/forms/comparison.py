"""Which of these two passages is better?"""

import re

from prp_active.evidence import TIE, Evidence
from prp_active.judges import parsing
from prp_active.judges.forms.base import Form
from prp_active.judges.forms.wording import Wording

_PASSAGES = " the query {query}?\n\nPassage A: {first}\n\nPassage B: {second}\n\n{reply}"
_PLAIN = "Which passage is more relevant to" + _PASSAGES
_BY_PHRASE = "Which passage is {criterion}, given" + _PASSAGES
_BY_TASK = "Task: {task}\n\nWhich passage is better for the task, given" + _PASSAGES

# The article "a" is no label, unless nothing follows it.
_LABEL = r"(?:(?:passage|option|document)\s*([AB])|((?-i:[AB])|[ab](?=\W*\Z)))(?!['\w/]|-\w)"
_NOT_A_LIST = r"(?!\s*,?\s*(?:and|or|nor|vs|&)\W+(?:passage\s*)?(?-i:[AB])\b|,\s*[AB]\W*\Z)"
_ENDS = r"(?=[ \t]*(?:[.,;!(\n\u2013\u2014-]|\Z|:(?![\s\S]*\b[AB]:)|(?:because|since|as)\b))"
_PRAISE = (
    r"(?:more (?:relevant|recent|helpful|useful|accurate)|most relevant|better|best|the winner)"
)
_ANNOUNCED = re.compile(
    rf"(?:\b(?:answer|verdict|choice|winner|{_PRAISE}(?: (?:passage|one|option))?"
    r"(?: (?:to|for) the query)?)(?: is| would be|\s*:)+|\bI(?:'d| would| will)? "
    rf"(?:choose|pick|select|prefer|say|go with))\s*{_LABEL}{_NOT_A_LIST}{_ENDS}",
    re.IGNORECASE,
)
_PRAISED = re.compile(
    rf"(?<!neither )(?<!nor )(?<! or )(?<!whether )(?<!if )\b{_LABEL}"
    r"(?: (?:is|seems|appears)(?: to be)?(?: (?:the|a|much|far|clearly|slightly))*"
    rf" {_PRAISE}| better (?:answers|addresses|matches)| wins"
    r"| (?:answers|addresses|matches) (?:it|the \w+) (?:better|best|more))",
    re.IGNORECASE,
)
_OPENING = re.compile(rf"\A\W*{_LABEL}{_NOT_A_LIST}{_ENDS}", re.IGNORECASE)
_CLOSING = re.compile(
    rf"(?:\n|[.!?]\s)\W{{0,9}}(?:(?:so|therefore)\W+)?{_LABEL}[.!\s]*\Z", re.IGNORECASE
)
_UNDECIDED = re.compile(
    r"\b(?:neither|equally|a tie|can(?:not|'t) (?:\w+ )?(?:say|tell|determine|decide|choose)"
    r"|(?:do not|don't) think|not sure)\b",
    re.IGNORECASE,
)
_TIED = re.compile(
    rf"\A\W*(?:answer\W+)?(?:{'|'.join(sorted(parsing.TIES))})\b|\b(?:neither|equally|a tie)\b",
    re.IGNORECASE,
)


class Comparison(Form):
    slots = "first", "second"
    replies = "Passage A", "Passage B"
    labels = ("A",), ("B",)
    method = "__call__"

    def template(self, wording: Wording, caches_prefixes: bool = True) -> str:
        if wording.criterion:
            return _BY_TASK if wording.is_task else _BY_PHRASE
        return wording.prompt or _PLAIN

    def reply_format(self, is_written: bool) -> str:
        if is_written:
            return "Reply with one letter, A or B, and nothing else."
        return "Answer Passage A or Passage B."

    def read_text(self, text: str) -> Evidence | None:
        plain = parsing.spoken(text)
        # The last announced answer stands; weaker signs count only where they all agree.
        labels = _labels(_ANNOUNCED, plain)[-1:]
        if not labels and not _UNDECIDED.search(plain):
            labels = _labels(_OPENING, plain) + _labels(_CLOSING, plain) or _labels(_PRAISED, plain)
        return Evidence.verdict(labels[0] == "A") if len(set(labels)) == 1 else None

    def read_undecided(self, text: str, alternatives: parsing.Alternatives) -> Evidence | None:
        is_tie = parsing.likeliest(alternatives) in parsing.TIES or _TIED.search(
            parsing.spoken(text)
        )
        return TIE if is_tie else None


def _labels(pattern: re.Pattern[str], text: str) -> list[str]:
    return [(match[1] or match[2]).upper() for match in pattern.finditer(text)]


COMPARISON = Comparison()
