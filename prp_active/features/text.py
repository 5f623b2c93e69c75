"""Terms, sentences and tokens, in languages with and without spaces."""

import math
import re
import string
import unicodedata
from collections.abc import Iterable
from itertools import pairwise, takewhile
from operator import eq

# Cutting words to this length stems well enough, in any language.
STEM_LETTERS = 5
# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul: matched by character pairs.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+"
)
_PUNCTUATION = string.punctuation + "\u00a1\u00ab\u00bb\u00bf\u060c\u061f\u0964"
_ASCII_BREAKS = str.maketrans(dict.fromkeys(string.punctuation, " "))
# Not \w+, which splits Indic words at their vowel signs.
_WORD = re.compile(f"[^\\s{re.escape(_PUNCTUATION)}\u2000-\u206f\u3000-\u3003\u3008-\u301f]+")
_SENTENCE_END = re.compile(r"([.!?\u3002\uff01\uff1f\n](?:(?<=[.!?])\s+|(?<![.!?])\s*))")


def sentences(text: str) -> list[str]:
    """A line counts as one too. Joined, they are the text again."""
    parts = [*_SENTENCE_END.split(text), ""]
    return [
        sentence for sentence in map(str.__add__, parts[::2], parts[1::2], strict=True) if sentence
    ]


def shared_length(first: Iterable[object], second: Iterable[object]) -> int:
    """How many characters or tokens both begin with."""
    return sum(takewhile(bool, map(eq, first, second, strict=False)))


def terms(text: str) -> list[str]:
    if text.isascii():
        return text.lower().translate(_ASCII_BREAKS).split()
    folded = unicodedata.normalize("NFKC", text).casefold()
    return _WORD.findall(_UNSPACED.sub(_characters_and_pairs, folded))


def _characters_and_pairs(match: re.Match[str]) -> str:
    run = match[0]
    return f" {' '.join([*run, *map(''.join, pairwise(run))])} "


def estimate_tokens(text: str) -> int:
    """A token is about four ASCII characters, or two and a half bytes of any other script."""
    plain = len(text.encode("ascii", errors="ignore"))
    return math.ceil(plain / 4 + (len(text.encode(errors="replace")) - plain) / 2.5)


def with_metadata(text: str, metadata: str) -> str:
    return f"{metadata}\n\n{text}" if metadata and text.strip() else text


def well_formed(text: str) -> str:
    """Without lone surrogates, which tokenizers refuse."""
    return text.encode(errors="replace").decode()
