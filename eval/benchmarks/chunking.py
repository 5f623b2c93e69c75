"""Chroma's chunking evaluation: five long texts, cut into chunks, and model-labelled excerpts."""

import csv
import io
import json
from collections.abc import Iterator

from eval.benchmarks import bm25, pins
from eval.benchmarks.layout import Document, Tree
from eval.benchmarks.sources import Sources

FOLDER = "chunking_evaluation/evaluation_framework/general_evaluation_data"
SHORTEST, LONGEST = 1200, 2000
BREAKS = ("\n\n", "\n", ". ", " ")


def spans(text: str) -> Iterator[range]:
    """Each chunk ends at its last paragraph break, or else line break, full stop or space."""
    start = 0
    while start < len(text):
        end = min(start + LONGEST, len(text))
        if end < len(text):
            for mark in BREAKS:
                if (at := text.rfind(mark, start + SHORTEST, end + len(mark))) >= 0:
                    end = at + len(mark.rstrip())
                    break
        yield range(start, end)
        start = end


def convert(sources: Sources) -> Tree:
    questions = sources.text(pins.CHUNKING, f"{FOLDER}/questions_df.csv")
    rows = list(csv.DictReader(io.StringIO(questions)))
    corpus, chunks = {}, {}
    for name in sorted({row["corpus_id"] for row in rows}):
        text = sources.text(pins.CHUNKING, f"{FOLDER}/corpora/{name}.md")
        chunks[name] = {f"{name}-{number}": span for number, span in enumerate(spans(text))}
        for key, span in chunks[name].items():
            corpus[key] = Document(text[span.start : span.stop].strip())
    queries, qrels = {}, {}
    for number, row in enumerate(rows):
        key = f"{row['corpus_id']}-q{number}"
        queries[key] = row["question"]
        qrels[key] = {
            chunk: 1
            for excerpt in json.loads(row["references"])
            for chunk, span in chunks[row["corpus_id"]].items()
            if _holds(span, range(excerpt["start_index"], excerpt["end_index"]))
        }
    return bm25.candidate_set(corpus, queries, qrels)


def _holds(chunk: range, excerpt: range) -> bool:
    return min(chunk.stop, excerpt.stop) - max(chunk.start, excerpt.start) >= len(excerpt) / 2
