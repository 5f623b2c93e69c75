"""Which of these passages are best?"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

from prp_active.evidence import LARGEST_GROUP, TIE, Choices, Evidence, Reading
from prp_active.judges import parsing
from prp_active.judges.forms.choice import ChoiceForm
from prp_active.judges.forms.wording import Wording

# Without I, which opens "I cannot say".
LETTERS = "ABCDEFGHJKLMNOPQRSTU"

_PLAIN = "Which passage is the most relevant to"
_BY_PHRASE = "Which passage is {criterion}, compared with all the others, given"
_BY_TASK = "Task: {task}\n\nWhich passage is the best for the task, given"

_LABEL = r"(?:(?i:passages?|option|document) )?[A-Z](?!['\w/]|-\w)"
_JOIN = r"[ \t]*(?:(?:[>,;=\u2192\u227b]|->|>>|then|and)\s*){1,2}|[ \t]+|[ \t]-[ \t]"
_ENDS = r"(?=[ \t>,]*(?:[.!(\n\u2013\u2014-]|\Z|(?:because|since)\b))"
_LEAD = r"(?i:\b(?:rank|order|answer|best|most relevant|list)[^\n:.]{0,80}?(?::| is| would be))"
# A list opens a line or is announced. Labels in the middle of a sentence may mean anything.
_INLINE = re.compile(
    rf"(?:^[ \t]*|{_LEAD}\s*)({_LABEL}(?:(?:{_JOIN}){_LABEL}){{0,60}}){_ENDS}", re.MULTILINE
)
# With no number, a line that goes on is a comment on that passage, and not its rank.
_LINE = re.compile(rf"[ \t]*(?:(\d{{1,2}})[.:]?[ \t]*({_LABEL})(?! [a-z])|-?[ \t]*({_LABEL})\W*\Z)")
_PRAISED = re.compile(rf"\A({_LABEL}) is (?:the )?(?:most relevant|best)\b")
_BACKWARDS = re.compile(
    r"\b(?:least|worst)\b.{0,20}\b(?:to (?:the )?(?:most|best)|first)\b|\bascending\b",
    re.IGNORECASE,
)
_DISMISSAL = re.compile(r"\b(?:irrelevant|not relevant|unrelated|least|worst)\b", re.IGNORECASE)
_TIED = re.compile(r"\A\W*(?:answer\W+)?(?:none|neither|all\b.{0,30}\bequal)", re.IGNORECASE)
_LETTER = re.compile(r"\b[A-Z]\b")
_LOWER_CASE_LIST = re.compile(r"[a-z](?:\s*[>,]\s*[a-z])+\.?")


@dataclass(frozen=True)
class Group(ChoiceForm):
    """A ranked list's first token is its best passage, so one prompt serves both readings."""

    size: int
    method = "rank"

    @cached_property
    def slots(self) -> tuple[str, ...]:
        return tuple(f"passage_{letter}" for letter in LETTERS[: self.size])

    @property
    def replies(self) -> tuple[str, ...]:
        return tuple(f"Passage {letter}" for letter in LETTERS[: self.size])

    @property
    def labels(self) -> tuple[tuple[str], ...]:
        return tuple((letter,) for letter in LETTERS[: self.size])

    @property
    def written_tokens(self) -> int:
        return 3 * self.size

    def template(self, wording: Wording, caches_prefixes: bool = True) -> str | None:
        if wording.prompt:
            return None  # A whole prompt of the user's own is the only one that is sent.
        question = _PLAIN if not wording.criterion else _BY_TASK if wording.is_task else _BY_PHRASE
        passages = (f"Passage {letter}: {{passage_{letter}}}" for letter in LETTERS[: self.size])
        return "\n\n".join([question + " the query {query}?", *passages, "{reply}"])

    def reply_format(self, is_written: bool) -> str:
        if is_written:
            return (
                f"Rank all {self.size} passages, best first. Reply with their letters, "
                "joined by >, and nothing else."
            )
        return "Answer with the label of that passage."

    def arguments(self, texts: tuple[str, ...]) -> tuple[Any, ...]:
        return texts[0], list(texts[1:])

    def read_value(self, value: Any) -> Reading | None:
        places: list[Any] = list(value) if isinstance(value, Iterable) else [None]
        if not all(isinstance(at, Integral) and not isinstance(at, bool) for at in places):
            raise ValueError("a list of places in texts")
        return self._ranked(map(int, places))

    def read_text(self, text: str) -> Reading | None:
        plain = parsing.spoken(text)
        if _BACKWARDS.search(plain):
            return None
        plain = plain.upper() if _LOWER_CASE_LIST.fullmatch(plain) else plain
        found = [*_line_lists(plain), *_inline_lists(plain), *_PRAISED.findall(plain)]
        lists = [_LETTER.findall(each) for each in found]
        # The fullest list stands, and of two as full, the later.
        letters: list[str] = max(reversed(lists), key=lambda each: len(set(each)), default=[])
        if len(letters) == 1 and len({*map(tuple, lists)}) > 1:
            return None
        return self._ranked(map(LETTERS.find, letters))

    def read_undecided(self, text: str, alternatives: parsing.Alternatives) -> Evidence | None:
        is_tie = parsing.likeliest(alternatives) in parsing.TIES or _TIED.match(
            parsing.spoken(text)
        )
        return TIE if is_tie else None

    def _ranked(self, places: Iterable[int]) -> Choices | None:
        """A repeat, or a place that is not there, may stand for a passage that was left out."""
        order: list[int] = []
        first_slip = self.size
        for place in places:
            if place in range(self.size) and place not in order:
                order.append(place)
            else:
                first_slip = min(first_slip, len(order))
        leading = min(first_slip, len(order))
        return Choices(tuple(order), leading) if leading or len(order) > 1 else None


def _inline_lists(text: str) -> Iterator[str]:
    for match in _INLINE.finditer(text):
        heading = text[: match.start(1)].rstrip().rpartition("\n")[2].rpartition(". ")[2]
        if "most" in heading or not _DISMISSAL.search(heading):
            yield match[1]


def _line_lists(text: str) -> Iterator[str]:
    """One label a line. A numbered list goes on past comments, for as long as it counts up."""
    labels: list[str] = []
    for line in filter(str.strip, text.splitlines()):
        match = _LINE.match(line)
        if match and match[1] and int(match[1]) != len(labels) + 1:
            yield " ".join(labels)
            labels = [match[2]] * (int(match[1]) == 1)
        elif match:
            labels.append(match[2] or match[3])
        elif _DISMISSAL.search(line) and line.rstrip().endswith(":") and "most" not in line:
            break
    if labels:
        yield " ".join(labels)


GROUPS = tuple(Group(size) for size in range(3, LARGEST_GROUP + 1))
