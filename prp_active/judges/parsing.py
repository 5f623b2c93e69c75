"""Reads a chat model's choice, from its first token's alternatives or from its text."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from prp_active.evidence import Evidence

Alternatives = Sequence[tuple[str, float]]

#: With less than this of the probability, the labels are not what the model is about to say.
LEAST_LABEL_CHANCE = 0.5
_SENTINEL = -1000.0  # OpenAI reports -9999 for "very unlikely".
_TIES = frozenset({"neither", "none", "both", "tie", "equal"})
_DECLINES = _TIES | {"c", "i", "sorry", "unclear"}
_TIED = re.compile(
    rf"\A\W*(?:answer\W+)?(?:{'|'.join(sorted(_TIES))})\b|\b(?:neither|equally|a tie)\b",
    re.IGNORECASE,
)
_THINKING_TOKEN = re.compile(r"\s*(<|\[think)", re.IGNORECASE)
_THOUGHT = re.compile(
    r".*(?:</(?:think|thinking|reasoning)>|\[/think\])", re.DOTALL | re.IGNORECASE
)
_OPEN_THOUGHT = re.compile(r"<(?:think|thinking|reasoning)>|\[think\]", re.IGNORECASE)
_DECORATION = re.compile(
    r"</?\w+>|\\(?:boxed|text)|[*_`#\"\u201c\u201d){}\[\]$]"
    r"|\((?=(?:[Pp]assage )?[ABab]\))|(?<!\w)'|'(?!\w)"
)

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
_YES_OR_NO = re.compile(
    r"(?:\A|\banswer(?: is)?)\W*(yes|no)\s*(?:[.,;:!\n\u2014-]|\Z)", re.IGNORECASE
)
_READ_CHARACTERS = 20_000


def _word(token: str) -> str:
    return token.strip(" \t\n*_\"'`.:()\u2581\u0120")


def declines(alternatives: Alternatives) -> bool:
    """Whether the likeliest first token opens a refusal, or a refusal to choose."""
    return _likeliest(alternatives) in _DECLINES


def finds_a_tie(text: str, alternatives: Alternatives) -> bool:
    """Whether a reply that names no label says that neither passage is better."""
    return _likeliest(alternatives) in _TIES or bool(_TIED.search(_spoken(text)))


def _likeliest(alternatives: Alternatives) -> str:
    return _word(max(alternatives, key=lambda each: each[1], default=("", 0.0))[0]).lower()


def _spoken(text: str) -> str:
    """The reply without its thinking and its decoration."""
    spoken = text[thought.end() :] if (thought := _THOUGHT.match(text)) else text
    if _OPEN_THOUGHT.search(spoken):
        return ""
    return _DECORATION.sub("", spoken[-_READ_CHARACTERS:]).strip()


def has_thought(text: str) -> bool:
    return bool(_OPEN_THOUGHT.search(text) or _THOUGHT.match(text))


def is_lead_in(token: str) -> bool:
    return _word(token).lower() in ("", "passage", "pass", "age", "answer")


def opens_with_an_article(text: str) -> bool:
    """Where a server writes on past one token, that can show a first "A" to be no label."""
    return bool(re.match(r"\s*A [a-z]", text))


def read_alternatives(alternatives: Alternatives, is_pair: bool) -> Evidence | None:
    listed = [(token, logprob) for token, logprob in alternatives if logprob > _SENTINEL]
    if not listed or declines(listed):
        return None
    if _THINKING_TOKEN.match(max(listed, key=lambda each: each[1])[0]):
        return None
    first, second = (
        sum(math.exp(min(logprob, 0)) for token, logprob in listed if _word(token) in spellings)
        for spellings in ((("A",), ("B",)) if is_pair else (("Yes", "yes"), ("No", "no")))
    )
    if first + second <= LEAST_LABEL_CHANCE:
        return None
    if first and second:
        return Evidence(math.log(first) - math.log(second))
    # The absent label is no likelier than the last one listed, nor than all that is unlisted.
    unlisted = max(1 - sum(math.exp(min(logprob, 0)) for _, logprob in listed), 1e-6)
    ceiling = min(math.log(unlisted), *(logprob for _, logprob in listed))
    side = 1 if first else -1
    return Evidence(side * (math.log(first + second) - ceiling), side)


def read_text(text: str, is_pair: bool) -> Evidence | None:
    """The choice that a person would take from this reply, or None if there is no clear one."""
    plain = _spoken(text)
    if not is_pair:
        said = _YES_OR_NO.findall(plain)
        return Evidence.verdict(said[-1].lower() == "yes") if said else None
    # The last announced answer stands; weaker signs count only where they all agree.
    labels = _labels(_ANNOUNCED, plain)[-1:]
    if not labels and not _UNDECIDED.search(plain):
        labels = _labels(_OPENING, plain) + _labels(_CLOSING, plain) or _labels(_PRAISED, plain)
    return Evidence.verdict(labels[0] == "A") if len(set(labels)) == 1 else None


def _labels(pattern: re.Pattern[str], text: str) -> list[str]:
    return [(match[1] or match[2]).upper() for match in pattern.finditer(text)]
