"""The benchmark folder's file formats: BEIR's layout, TREC runs and tables."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

# A file's content, or a folder's by name.
Tree = bytes | str | Mapping[str, "Tree"]
Qrels = dict[str, dict[str, int]]
# Each query's documents and their scores, best first.
Run = dict[str, dict[str, float]]


class Document(NamedTuple):
    text: str
    title: str = ""


Corpus = dict[str, Document]


def write(path: Path, tree: Tree) -> None:
    if isinstance(tree, Mapping):
        path.mkdir()
        for name, content in tree.items():
            write(path / name, content)
    else:
        path.write_bytes(tree.encode() if isinstance(tree, str) else tree)


def json_lines(records: Iterable[object]) -> str:
    return "".join(f"{json.dumps(record)}\n" for record in records)


def table(heading: str, rows: Iterable[Iterable[object]]) -> str:
    return "".join("\t".join(map(str, row)) + "\n" for row in (heading.split(), *rows))


def without_ties(run: Run) -> Run:
    """Scores that fall strictly at four decimals, since IR tools reorder ties by document id."""
    falling: Run = {query: {} for query in run}
    for query, hits in run.items():
        ceiling = float("inf")
        for doc, score in hits.items():
            falling[query][doc] = round(min(score, ceiling), 4)
            ceiling = falling[query][doc] - 1e-4
    return falling


def run_file(run: Run, tag: str, decimals: int = 4) -> str:
    return "".join(
        f"{query} Q0 {doc} {rank} {score:.{decimals}f} {tag}\n"
        for query, hits in run.items()
        for rank, (doc, score) in enumerate(hits.items(), 1)
    )


def beir_set(corpus: Corpus, queries: Mapping[str, str], qrels: Qrels) -> dict[str, Tree]:
    grades = ((query, *grade) for query, docs in qrels.items() for grade in docs.items())
    return {
        "corpus.jsonl": json_lines(
            {"_id": key, "title": doc.title, "text": doc.text} for key, doc in corpus.items()
        ),
        "queries.jsonl": json_lines({"_id": key, "text": text} for key, text in queries.items()),
        "qrels": {"test.tsv": table("query-id corpus-id score", grades)},
    }


def parse_qrels(text: str) -> Qrels:
    """TREC's four columns, or BEIR's three under their heading."""
    qrels: Qrels = {}
    for query, *_, doc, grade in map(str.split, text.strip().splitlines()):
        if query != "query-id":
            qrels.setdefault(query, {})[doc] = int(grade)
    return qrels


def parse_run(text: str) -> Run:
    run: Run = {}
    for query, _, doc, _, score, _ in map(str.split, text.strip().splitlines()):
        run.setdefault(query, {})[doc] = float(score)
    return run
