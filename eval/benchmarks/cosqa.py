"""CoSQA's code search test set: web queries against Python functions."""

import re

from eval.benchmarks import bm25, pins
from eval.benchmarks.layout import Document, Tree
from eval.benchmarks.sources import Sources


def _split_identifiers(code: str) -> list[str]:
    return bm25.english(re.sub(r"_|(?<=[a-z0-9])(?=[A-Z])", " ", code))


def convert(sources: Sources) -> Tree:
    numbers = sources.json(pins.COSQA, "data/search/code_idx_map.txt")
    rows = sources.json(pins.COSQA, "data/search/cosqa-retrieval-test-500.json")
    return bm25.candidate_set(
        {f"c{number}": Document(code) for code, number in numbers.items()},
        {row["idx"]: row["doc"] for row in rows},
        {row["idx"]: {f"c{row['retrieval_idx']}": 1} for row in rows},
        analyze=_split_identifiers,
    )
