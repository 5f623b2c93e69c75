"""TREC Deep Learning: published first-stage runs with their passages, and NIST's qrels."""

from eval.benchmarks import pins
from eval.benchmarks.layout import (
    Corpus,
    Document,
    Qrels,
    Run,
    Tree,
    beir_set,
    parse_qrels,
    run_file,
)
from eval.benchmarks.sources import Sources

RANK_LLM_RETRIEVERS = {
    "splade": "SPLADE_P_P_ENSEMBLE_DISTIL",
    "tasb": "D_BERT_KD_TASB",
    "ada2": "OPEN_AI_ADA2",
}


def nist_qrels(sources: Sources, year: str) -> Qrels:
    return parse_qrels(sources.text(pins.ANSERINI, f"qrels/qrels.{year}-passage.txt"))


def five_retrievers(sources: Sources, year: str) -> Tree:
    """DL19 or DL20."""
    retrieved = {
        "bm25": sources.json_lines(pins.TOURRANK, f"data/bm25_{year}_top100.jsonl"),
        "contriever": sources.json_lines(pins.TOURRANK, f"data/{year}_top100_contriever.jsonl"),
    }
    for name, folder in RANK_LLM_RETRIEVERS.items():
        path = f"retrieve_results/{folder}/retrieve_results_{year}.json"
        retrieved[name] = sources.json(pins.RANK_LLM, path)
    corpus: Corpus = {}
    queries: dict[str, str] = {}
    runs = {}
    for name, topics in retrieved.items():
        run: Run = {}
        for topic in topics:
            key = str(topic["hits"][0]["qid"])
            queries.setdefault(key, topic["query"])
            run[key] = {hit["docid"]: hit["score"] for hit in topic["hits"]}
            for hit in topic["hits"]:
                corpus.setdefault(hit["docid"], Document(hit["content"]))
        runs[f"{name}.run"] = run_file(run, name, 6)
    return beir_set(corpus, queries, nist_qrels(sources, year)) | runs


def dl23(sources: Sources) -> Tree:
    topics = sources.json_lines(pins.ACURANK, "data/bm25/dl23.jsonl")
    queries = {str(topic["qid"]): topic["q_text"] for topic in topics}
    hits = {str(topic["qid"]): topic["bm25_results"] for topic in topics}
    corpus = {hit["pid"]: Document(hit["text"]) for found in hits.values() for hit in found}
    run = {key: {hit["pid"]: hit["bm25_score"] for hit in found} for key, found in hits.items()}
    qrels = nist_qrels(sources, "dl23")
    return beir_set(corpus, queries, qrels) | {"bm25.run": run_file(run, "bm25", 6)}
