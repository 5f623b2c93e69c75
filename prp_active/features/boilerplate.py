"""Text that many candidates share, such as a legal notice. It tells none of them apart."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from prp_active.features.text import sentences, shared_length

# A shorter run is a table's label or a common phrase, which its neighbours need.
_LEAST_RUN = 60
_SCANNED_CHARACTERS = 8000
_LAST_WORD = re.compile(r"\S*\Z")


class Boilerplate:
    """What all of `texts` open with, and the sentences that are in over a third of them."""

    def __init__(self, texts: Sequence[str] = ()) -> None:
        heads = [text[:_SCANNED_CHARACTERS] for text in texts]
        self._opening = _common_opening(heads) if len(texts) > 1 else ""
        counts: Counter[str] = Counter()
        for text in heads:
            counts.update({*map(str.strip, sentences(text.removeprefix(self._opening)))})
        least = max(2, min(len(texts), max(3, len(texts) // 3 + 1)))
        self._sentences = {sentence for sentence, count in counts.items() if count >= least}

    def runs(self, text: str) -> Iterator[tuple[str, bool]]:
        """The text in consecutive parts, each with whether it is shared."""
        if self._opening and text.startswith(self._opening):
            yield self._opening, True
            text = text.removeprefix(self._opening)
        if not self._sentences:
            yield text, False
            return
        for is_common, run in groupby(sentences(text), lambda one: one.strip() in self._sentences):
            part = "".join(run)
            yield part, is_common and len(part) >= _LEAST_RUN

    def removed_from(self, text: str) -> str:
        runs = self.runs(text[: 2 * _SCANNED_CHARACTERS])
        return "".join(part for part, is_shared in runs if not is_shared)


def _common_opening(texts: list[str]) -> str:
    """It ends with a sentence if one ends near, and otherwise with a word."""
    opening = texts[0][: shared_length(min(texts), max(texts))]
    unfinished = sentences(opening + "x")[-1][:-1]
    if len(unfinished) >= _LEAST_RUN:
        unfinished = _LAST_WORD.findall(unfinished[-_LEAST_RUN:])[0]
    opening = opening.removesuffix(unfinished)
    return opening if len(opening) >= _LEAST_RUN else ""
