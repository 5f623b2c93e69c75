"""Checks the caller's lists, and maps between them and the distinct items that get ranked."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set

import numpy as np
from numpy.typing import ArrayLike

from prp_active.model.arrays import Floats

MOST_CANDIDATES = 50_000
MOST_PASSAGE_CHARACTERS = 1_000_000
MOST_QUERY_CHARACTERS = 10_000_000


def check_query(query: str) -> None:
    if not isinstance(query, str):
        raise TypeError(f"query must be a string, not a {type(query).__name__}")
    if not query.strip():
        raise ValueError("query is empty; give the text to rank the passages for")
    if len(query) > MOST_QUERY_CHARACTERS:
        raise ValueError(
            f"query has {len(query):,} characters; the limit is {MOST_QUERY_CHARACTERS:,}"
        )


def checked_texts(texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str | bytes | Mapping | Set) or not isinstance(texts, Iterable):
        raise TypeError(f"texts must be a list of strings, not a {type(texts).__name__}")
    checked = []
    for index, text in enumerate(texts):
        if index == MOST_CANDIDATES:
            raise ValueError(f"more than {MOST_CANDIDATES:,} texts; pass the first stage's best")
        if not isinstance(text, str):
            raise TypeError(f"texts[{index}] is a {type(text).__name__}; pass its text as a string")
        if len(text) > MOST_PASSAGE_CHARACTERS:
            raise ValueError(
                f"texts[{index}] has {len(text):,} characters; the limit is "
                f"{MOST_PASSAGE_CHARACTERS:,}, so split it into chunks"
            )
        checked.append(text)
    return checked


def checked_embeddings(embeddings: ArrayLike | None, count: int) -> Floats | None:
    if embeddings is None or not count:
        return None
    problem = f"embeddings must be {count} vectors of finite numbers, one a text, all one length"
    try:
        vectors = np.asarray(embeddings, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(problem) from error
    if vectors.ndim != 2 or len(vectors) != count or not np.isfinite(vectors).all():
        raise ValueError(problem)
    return vectors


def checked_metadata(metadata: Iterable[str] | None, count: int) -> list[str]:
    checked = [""] * count if metadata is None else list(metadata)
    are_strings = not isinstance(metadata, str) and all(isinstance(one, str) for one in checked)
    if len(checked) != count or not are_strings:
        raise ValueError(f"metadata must be a list of {count} strings, one a text")
    return [one[:MOST_PASSAGE_CHARACTERS] for one in checked]


def checked_indexes(name: str, indexes: Iterable[int], count: int) -> frozenset[int]:
    checked = frozenset(indexes)
    if not all(index in range(count) for index in checked):
        raise ValueError(f"{name} must hold indexes of the {count} texts")
    return checked


class Items:
    """Equal passages are one item. Copies follow all the items, and blank passages come last.

    Unreadable ones keep their places.
    """

    def __init__(
        self,
        texts: Sequence[str],
        prior_order: Sequence[int],
        can_read: Callable[[str], bool],
        not_text: Set[int],
    ) -> None:
        copies: dict[str, list[int]] = {}
        for index in prior_order:
            if index not in not_text:
                copies.setdefault(texts[index].strip(), []).append(index)
        self.blank = copies.pop("", [])
        unreadable = not_text | {
            index for text in [*copies] if not can_read(text) for index in copies.pop(text)
        }
        self._fixed = {place: i for place, i in enumerate(prior_order) if i in unreadable}
        self.unreadable = sorted(unreadable)
        #: Each item's indexes among the texts. Items are in the prior's order.
        self.copies = list(copies.values())
        self.indexes = [indexes[0] for indexes in self.copies]

    def expand(self, ranked_items: Sequence[int]) -> list[int]:
        """An order of the items as an order of every text."""
        moving = [self.indexes[item] for item in ranked_items]
        moving += [index for item in ranked_items for index in self.copies[item][1:]] + self.blank
        rest = iter(moving)
        places = range(len(moving) + len(self._fixed))
        return [self._fixed[place] if place in self._fixed else next(rest) for place in places]
