"""Sets that come in BEIR's layout: NFCorpus, and a sample of DBpedia-Entity."""

import io
from collections.abc import Callable
from zipfile import ZipFile

from eval.benchmarks import bm25, pins
from eval.benchmarks.layout import Corpus, Document, Qrels, Tree, parse_qrels
from eval.benchmarks.sources import Sources, parse_json_lines


def _test_split(read: Callable[[str], bytes]) -> tuple[Corpus, dict[str, str], Qrels]:
    qrels = parse_qrels(read("qrels/test.tsv").decode())
    docs, queries = (parse_json_lines(read(name)) for name in ("corpus.jsonl", "queries.jsonl"))
    texts = {query["_id"]: query["text"] for query in queries if query["_id"] in qrels}
    corpus = {doc["_id"]: Document(doc["text"], doc["title"]) for doc in docs}
    return corpus, texts, {key: qrels[key] for key in texts}


def nfcorpus_archive(sources: Sources) -> bytes:
    return sources.archive(pins.NFCORPUS)


def nfcorpus(sources: Sources) -> Tree:
    archive = ZipFile(io.BytesIO(nfcorpus_archive(sources)))
    return bm25.whole_set(*_test_split(lambda name: archive.read(f"nfcorpus/{name}")))


def dbpedia(sources: Sources) -> Tree:
    split = _test_split(lambda name: sources.read(pins.DBPEDIA, f"datasets/dbpedia/{name}"))
    return bm25.candidate_set(*split)
