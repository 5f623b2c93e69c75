"""SciFact, from a CSV export of its authors' release. Their validation split is BEIR's test."""

import ast
import csv
import io
import re
from zipfile import ZipFile

from eval.benchmarks import bm25, pins
from eval.benchmarks.layout import Document, Tree, parse_qrels
from eval.benchmarks.sources import Sources

STRING_LITERAL = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")


def _abstract(printed: str) -> str:
    """The export holds each abstract as NumPy prints an array of sentences."""
    return " ".join(map(ast.literal_eval, STRING_LITERAL.findall(printed))).strip()


def convert(sources: Sources) -> Tree:
    archive = ZipFile(io.BytesIO(sources.read(pins.SCIFACT, "data/scifact.zip")))
    papers, claims = (
        csv.DictReader(io.StringIO(archive.read(name).decode()))
        for name in ("corpus_train.csv", "claims_validation.csv")
    )
    corpus = {row["doc_id"]: Document(_abstract(row["abstract"]), row["title"]) for row in papers}
    qrels = parse_qrels(sources.text(pins.ANSERINI, "qrels/qrels.beir-v1.0.0-scifact.test.txt"))
    return bm25.whole_set(corpus, {row["id"]: row["claim"] for row in claims}, qrels)
