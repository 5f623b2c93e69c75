"""Cuts a long passage down to the part that best matches the query."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator

from prp_active.text import STEM_LETTERS, terms

TokenCounter = Callable[[list[str]], list[int]]

_SENTENCE = re.compile(r".*?(?:[.!?]\s+|[\u3002\uff01\uff1f\n]\s*|\Z)", re.DOTALL)
_GAP = " ... "
_GAP_TOKENS = 3
_QUESTION_WORDS = frozenset(
    terms(
        "a an and are as at be by can did do does for from has have how in is it of on or that "
        "the this to was were what when where which who why with"
    )
)


def excerpt(query: str, text: str, allowance: int, count_tokens: TokenCounter) -> str:
    """At most `allowance` tokens: the opening, often a title, then the best run of sentences."""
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
    # Nor can any number of lesser sentences displace the best one.
    worth[max(range(1, len(pieces)), key=worth.__getitem__, default=0)] += sum(worth)

    room = allowance - sizes[0] - _GAP_TOKENS
    best, best_worth = (1, 1), -1.0
    end, used, total = 1, 0, 0.0
    for start in range(1, len(pieces)):
        while end < len(pieces) and used + sizes[end] <= room:
            used, total, end = used + sizes[end], total + worth[end], end + 1
        # A window opens on a match, so that what follows it, often the answer, is shown.
        if total > best_worth + 1e-6 and (start == 1 or worth[start]):
            best, best_worth = (start, end), total
        used, total = used - sizes[start], total - worth[start]
    start, end = best
    used = sum(sizes[start:end])
    while start > 1 and used + sizes[start - 1] <= room:
        start, used = start - 1, used + sizes[start - 1]
    opening: str = pieces[0] if start == 1 else pieces[0].rstrip() + _GAP
    return (opening + "".join(pieces[start:end])).strip()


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
