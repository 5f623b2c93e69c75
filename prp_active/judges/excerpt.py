"""Cuts a long passage down to the part that best matches the query."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator

from prp_active.text import STEM_LETTERS, terms

TokenCounter = Callable[[list[str]], list[int]]

_SENTENCE = re.compile(r".*?(?:[.!?]\s+|[\u3002\uff01\uff1f\n]\s*|\Z)", re.DOTALL)
_GAP = "... "
_GAP_TOKENS = 4
_QUESTION_WORDS = frozenset(
    terms(
        "a an and are as at be by can did do does for from has have how in is it of on or that "
        "the this to was were what when where which who why with"
    )
)


def excerpt(query: str, text: str, allowance: int, count_tokens: TokenCounter) -> str:
    """At most `allowance` tokens: the opening, often a title, then the best sentences, in order."""
    if len(text) < 20 * allowance and count_tokens([text])[0] <= allowance:
        return text
    sentences = [sentence for sentence in _SENTENCE.findall(text) if sentence]
    pieces, sizes = zip(*_split(sentences, max(1, allowance // 3), count_tokens), strict=True)
    wanted = _stems(query)
    matches = [_stems(piece) & wanted for piece in pieces]
    spread = Counter(stem for found in matches for stem in found)
    rarity = {stem: math.log(1 + len(pieces) / count) for stem, count in spread.items()}
    # A sentence that has several of the query's terms says more than the same terms scattered.
    worth = [math.fsum(rarity[stem] for stem in found) ** 2 for found in matches]
    # What follows a match is often its answer, and what precedes it is context.
    around = zip([0.0, *worth], worth, [*worth[1:], 0.0], strict=False)
    claims = [max(before / 3, own, after / 6) for before, own, after in around]

    chosen, shown, room = {0}, {pieces[0]}, allowance - sizes[0]
    for at in sorted(range(1, len(pieces)), key=lambda at: -claims[at]):
        cost = sizes[at] + (0 if at - 1 in chosen else _GAP_TOKENS)
        if cost > room and not claims[at]:
            break
        if cost <= room and pieces[at] not in shown:
            chosen.add(at)
            shown.add(pieces[at])
            room -= cost
    gaps = {at: _GAP for at in chosen if at and at - 1 not in chosen}
    return "".join(gaps.get(at, "") + pieces[at] for at in sorted(chosen)).strip()


def _stems(text: str) -> set[str]:
    words = set(terms(text)) - _QUESTION_WORDS
    return {word.removesuffix("s")[:STEM_LETTERS] for word in words}


def _split(texts: list[str], most: int, count_tokens: TokenCounter) -> Iterator[tuple[str, int]]:
    """The texts with their sizes, any that is too big halved at a space where it has one."""
    for text, size in zip(texts, count_tokens(texts), strict=True):
        if size <= most or len(text) == 1:
            yield text, size
        else:
            middle = text.rfind(" ", len(text) // 4, len(text) // 2) + 1 or len(text) // 2
            yield from _split([text[:middle], text[middle:]], most, count_tokens)
