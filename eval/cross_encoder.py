"""A supervised cross-encoder on DL19, alone; with --refine also as the prior for 10 calls."""

import sys
import time
from functools import cache

import torch
import transformers
from common import MODEL, dataset, save

from prp_active import Reranker
from prp_active.cache import default_cache_path
from prp_active.evaluation.metrics import parse_measure, per_query
from prp_active.judges import LocalJudge

NAME, BATCH = "cross-encoder/ms-marco-MiniLM-L6-v2", 10
tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
model = transformers.AutoModelForSequenceClassification.from_pretrained(NAME)


@cache
@torch.inference_mode()
def scores(query, texts):
    by_length, found = sorted(texts, key=len), {}
    for batch in (by_length[at : at + BATCH] for at in range(0, len(texts), BATCH)):
        inputs = tokenizer(
            [query] * len(batch), batch, truncation=True, padding=True, return_tensors="pt"
        )
        found |= zip(batch, model(**inputs).logits[:, 0].tolist(), strict=True)
    return [found[text] for text in texts]


def rows(data, judge):
    for budget in (0, 10) if "--refine" in sys.argv else (0,):
        reranker = Reranker(
            judge,
            budget=budget,
            prior=lambda q, texts: scores(q, tuple(texts)),
            cache=default_cache_path(),
        )
        started = time.perf_counter()
        run = {
            t.id: [t.doc_ids[at] for at in reranker.rerank(t.query, t.texts).order]
            for t in data.topics
        }
        seconds = (time.perf_counter() - started) / len(run)
        value = float(per_query(parse_measure("nDCG@10"), data.qrels, run).mean())
        timing = {} if budget else {"seconds a query": seconds}
        yield {"dataset": data.name, "calls": budget, "nDCG@10": value, **timing}


if __name__ == "__main__":
    save("cross_encoder", rows(dataset("dl19"), LocalJudge(MODEL)))
