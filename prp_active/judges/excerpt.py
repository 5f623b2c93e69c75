"""Cuts a long passage down to the part that best matches the query, and a long query to its end."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

from prp_active.features.boilerplate import Boilerplate
from prp_active.features.text import STEM_LETTERS, sentences, terms, with_metadata
from prp_active.judges.base import BARE, Setting

type TokenCounter = Callable[[str], int]

_GAP = "... "
_GAP_TOKENS = 4
_USUAL_CHARACTERS_A_TOKEN, _MOST_CHARACTERS_A_TOKEN = 5, 20
_SAMPLED_CHARACTERS = 160
# Shares of the allowance.
_LONGEST_PIECE, _OPENING, _METADATA = 2 / 3, 1 / 6, 1 / 5
_MOST_MISFITS = 3
_FIRST_WORD = re.compile(r"\A\S{0,30}\s")
_QUESTION_WORDS = frozenset(
    terms(
        "a an and are as at be by can did do does for from has have how in is it of on or that "
        "the this to was were what when where which who why with"
    )
)


class _Piece(NamedTuple):
    text: str
    is_shared: bool


def ending(text: str, allowance: int, count_tokens: TokenCounter) -> str:
    """At most `allowance` tokens. A chat history has its question last."""
    kept = text.rstrip()[-_MOST_CHARACTERS_A_TOKEN * allowance :]
    while (size := count_tokens(kept)) > allowance:
        kept = _FIRST_WORD.sub("", kept[len(kept) - len(kept) * allowance // size :])
    return kept


def excerpt_with_metadata(
    query: str, text: str, allowance: int, count_tokens: TokenCounter, setting: Setting
) -> str:
    """The text has first claim. If it is cut anyway, metadata that matches the query gets a bit."""
    body = excerpt(query, text, allowance, count_tokens, setting.shared_text)
    metadata = setting.metadata
    if not metadata:
        return body
    room = allowance - count_tokens(body)
    if body != text and room < _METADATA * allowance:
        own_lines = setting.shared_metadata.removed_from(metadata).splitlines()
        metadata = "\n".join(line for line in own_lines if _matches(query, line))
        room = min(count_tokens(metadata), int(_METADATA * allowance))
        if room:
            body = excerpt(query, text, allowance - room, count_tokens, setting.shared_text)
    return with_metadata(
        body, excerpt(query, metadata, room, count_tokens, setting.shared_metadata)
    )


def excerpt(
    query: str,
    text: str,
    allowance: int,
    count_tokens: TokenCounter,
    shared: Boilerplate = BARE.shared_text,
) -> str:
    """At most `allowance` tokens: the opening, often a title, then the best sentences, in order.

    Tokenising is most of the cost, so only what may be shown is counted.
    """
    sample = text[:_SAMPLED_CHARACTERS]
    characters = allowance * min(
        len(sample) / (count_tokens(sample) or 1), _USUAL_CHARACTERS_A_TOKEN
    )
    if len(text) < 1.5 * characters + _SAMPLED_CHARACTERS and count_tokens(text) <= allowance:
        return text
    pieces = [
        _Piece(piece, is_shared)
        for run, is_shared in shared.runs(text)
        for sentence in sentences(run)
        for piece in _split(sentence, max(1, int(_LONGEST_PIECE * characters)))
    ]
    opening = next((at for at, piece in enumerate(pieces) if not piece.is_shared), 0)
    pieces[opening : opening + 1] = [
        pieces[opening]._replace(text=part)
        for part in _split(pieces[opening].text, max(1, int(_OPENING * characters)))
    ]
    claims = _claims(query, pieces)
    claims[opening] = math.inf

    chosen, shown, room, misfits = set(), set(), allowance, 0
    for at in sorted(range(len(pieces)), key=lambda at: (pieces[at].is_shared, -claims[at])):
        piece = pieces[at]
        if piece.is_shared and not claims[at]:
            break
        if piece.text in shown:
            continue
        gap = 0 if at == opening or at - 1 in chosen else _GAP_TOKENS
        # A word is at least a token, which rules most misfits out uncounted.
        cost = gap + len(piece.text.split())
        if cost <= room:
            cost = gap + count_tokens(piece.text)
            misfits += cost > room
        if cost <= room:
            chosen.add(at)
            shown.add(piece.text)
            room -= cost
        elif not claims[at] or misfits == _MOST_MISFITS:
            break
    places = sorted(chosen)
    gaps = {at: _GAP for at in places[1:] if at - 1 not in chosen}
    return "".join(gaps.get(at, "") + pieces[at].text for at in places).strip()


def _claims(query: str, pieces: list[_Piece]) -> list[float]:
    matches = [_matches(query, piece.text) for piece in pieces]
    spread = Counter(stem for found in matches for stem in found)
    rarity = {stem: math.log(1 + len(pieces) / count) for stem, count in spread.items()}
    # A sentence that has several of the query's terms says more than the same terms scattered.
    worth = [
        math.fsum(rarity[stem] for stem in found) ** 2 / math.sqrt(len(piece.text) + 40)
        for found, piece in zip(matches, pieces, strict=True)
    ]
    # What follows a match is often its answer, and what precedes it is context.
    around = zip([0.0, *worth], worth, [*worth[1:], 0.0], strict=False)
    return [
        own if piece.is_shared else max(before / 3, own, after / 6)
        for piece, (before, own, after) in zip(pieces, around, strict=True)
    ]


def _matches(query: str, text: str) -> set[str]:
    """The stems of the query's terms that the text has."""
    return _query_stems(query) & _stems(text)


@lru_cache(maxsize=64)
def _query_stems(query: str) -> set[str]:
    return _stems(query)


def _stems(text: str) -> set[str]:
    return {word.removesuffix("s")[:STEM_LETTERS] for word in {*terms(text)} - _QUESTION_WORDS}


def _split(text: str, most: int) -> Iterator[str]:
    """In parts of at most `most` characters, halved at a space where there is one."""
    if len(text) <= most:
        yield text
    else:
        middle = text.rfind(" ", len(text) // 4, len(text) // 2) + 1 or len(text) // 2
        yield from _split(text[:middle], most)
        yield from _split(text[middle:], most)
