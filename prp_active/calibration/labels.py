"""Trusted labels for calibration: pairs from a file, or drawn from labelled queries."""

import random
from itertools import chain, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from prp_active import files
from prp_active.features.first_stage import build_prior

if TYPE_CHECKING:
    from prp_active.evaluation.data import Dataset, Topic

LEAST_PAIRS = 10
# Reranking is decided among the first stage's leaders, so that is where the judge is measured.
_DEPTH = 40
# The names that each field may have. The last are those of preference and triplet data sets.
_FIELDS = (
    ("query", "question", "prompt"),
    ("better", "chosen", "positive"),
    ("worse", "rejected", "negative"),
)


class LabelledPair(NamedTuple):
    query: str
    better: str
    worse: str
    #: The better passage's first-stage strength less the worse one's, where that is known.
    first_stage_gap: float | None = None

    def both_ways(self) -> list[tuple[str, str, str]]:
        """As (query, first, second): the better passage first, then second."""
        return [(self.query, self.better, self.worse), (self.query, self.worse, self.better)]


def read_pairs(path: Path) -> list[LabelledPair]:
    """From JSON or a table, with the fields query, better and worse."""
    pairs = []
    for line, record in files.read_records(path, *_FIELDS):
        query, better, worse = texts = [files.first_field(record, names) for names in _FIELDS]
        for names, text in zip(_FIELDS, texts, strict=True):
            if not (isinstance(text, str) and text.strip()):
                raise line.error(f'expected a "{names[0]}" field that holds text')
        pairs.append(LabelledPair(query, better, worse))
    return pairs


def draw_pairs(dataset: Dataset, count: int = 60, seed: int = 0) -> list[LabelledPair]:
    """Pairs of different grades, evenly from the queries. An unjudged passage has grade 0."""
    rng = random.Random(seed)
    by_query = [_pairs(topic, dataset.qrels[topic.id], rng) for topic in dataset.topics]
    rng.shuffle(by_query)
    return [pair for pair in chain(*zip_longest(*by_query)) if pair][:count]


def _pairs(topic: Topic, qrels: dict[str, int], rng: random.Random) -> list[LabelledPair]:
    """No passage is in two, so that the pairs are independent."""
    prior = build_prior("first-stage", topic.query, topic.texts, np.array(topic.scores), True)
    grades = [qrels.get(doc, 0) for doc in topic.doc_ids[:_DEPTH]]
    free, pairs = rng.sample(range(len(grades)), len(grades)), []
    while free:
        one = free.pop()
        other = next((index for index in free if grades[index] != grades[one]), None)
        if other is not None:
            free.remove(other)
            worse, better = sorted((one, other), key=grades.__getitem__)
            gap = float(prior.strength[better] - prior.strength[worse])
            pairs.append(LabelledPair(topic.query, topic.texts[better], topic.texts[worse], gap))
    return pairs
