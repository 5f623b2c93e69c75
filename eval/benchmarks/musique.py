"""HippoRAG's 100 questions from MuSiQue's training split, over their pooled paragraphs."""

from eval.benchmarks import bm25, pins
from eval.benchmarks.layout import Document, Tree
from eval.benchmarks.sources import Sources


def convert(sources: Sources) -> Tree:
    paragraphs = sources.json(pins.HIPPORAG, "data/musique_train_corpus.json")
    corpus = {f"d{at}": Document(each["text"], each["title"]) for at, each in enumerate(paragraphs)}
    ids = {doc: key for key, doc in corpus.items()}
    rows = sources.json(pins.HIPPORAG, "data/musique_train.json")
    qrels = {
        row["id"]: {
            ids[Document(each["paragraph_text"], each["title"])]: 1
            for each in row["paragraphs"]
            if each["is_supporting"]
        }
        for row in rows
    }
    return bm25.candidate_set(corpus, {row["id"]: row["question"] for row in rows}, qrels)
