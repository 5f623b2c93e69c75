"""A cross-encoder beside sentence-transformers', and a query with it beside one of 50 calls.

It needs `pip install sentence-transformers`. Contenders take turns on DL23's 100 candidates.
"""

import time
from functools import partial

import numpy as np
import sentence_transformers
import torch

from eval.common import CROSS_ENCODER, MODEL, dataset, save
from prp_active import Reranker

QUERIES = 4


def contenders():
    judge, prior = f"hf:{MODEL}", f"hf:{CROSS_ENCODER}"
    yield "cross-encoder, budget=0", Reranker(judge, budget=0, prior=prior).rerank
    for dtype in torch.float32, torch.bfloat16:
        peer = sentence_transformers.CrossEncoder(CROSS_ENCODER, model_kwargs={"dtype": dtype})
        for size in 8, 32:
            yield f"sentence-transformers, {dtype}, {size}", partial(peer.rank, batch_size=size)
    yield "cross-encoder and judge", Reranker(judge, prior=prior).rerank
    yield "50 calls", Reranker(judge, budget=50).rerank


def rows():
    warm_up, *topics = [each for each in dataset("dl23").topics if len({*each.texts}) > 90][
        : QUERIES + 1
    ]
    runs, seconds = dict(contenders()), []
    for run in runs.values():
        run(warm_up.query, warm_up.texts[:5])
    for topic in topics:
        for run in runs.values():
            started = time.perf_counter()
            run(topic.query, topic.texts)
            seconds.append(time.perf_counter() - started)
    for name, mean in zip(runs, np.reshape(seconds, (len(topics), -1)).mean(0), strict=True):
        yield {"reranker": name, "seconds a query": float(mean)}


if __name__ == "__main__":
    save("scorer_speed", rows())
