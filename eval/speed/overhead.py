"""Our own time a query, with a judge that answers at once, on SciFact and DL23 passages."""

import statistics
import subprocess
import sys
import time
import tracemalloc
from functools import partial
from itertools import product

from fastapi.testclient import TestClient

from eval.common import MODEL, dataset, save
from eval.mock_server import MockServer
from eval.quality.excerpts import excerpts
from eval.speed.interfaces import interfaces
from prp_active import Reranker
from prp_active.judges import LocalJudge
from prp_active.server import create_app

SIZES = 10, 100, 1000


class ByLength:
    def __call__(self, query, first, second):
        a, b = len(first), len(second)
        return 0.05 + 0.9 * (a * b % 7 + 9 * a / (a + b)) / 15

    def rank(self, query, texts):
        return sorted(range(len(texts)), key=lambda at: -len(texts[at]))


def lengths(query, texts):
    return [*map(len, texts)]


JUDGE = ByLength()
# Each is a judge and options. The command line has flags for those that are strings.
SETUPS = {
    "default": (JUDGE, {}),
    "bare verdicts": (lambda *asked: JUDGE(*asked) > 0.5, {}),
    "listwise": (JUDGE, {"strategy": "listwise"}),
    "a scorer": (JUDGE, {"prior": lengths}),
}


def medians(run, repeats):
    run()
    timings = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        run()
        timings.append((time.perf_counter() - wall, time.process_time() - cpu))
    wall, cpu = (1000 * statistics.median(column) for column in zip(*timings, strict=True))
    return {"wall ms": round(wall, 1), "CPU ms": round(cpu, 1)}


def command_line(query, texts, strategy="bias-aware"):
    command = [sys.executable, "-m", "prp_active", "rerank", query, "--judge", "openai:m"]
    lines = "\n".join(" ".join(text.split()) for text in texts)
    run = partial(subprocess.run, input=lines, text=True, capture_output=True, check=True)
    return medians(partial(run, [*command, "--strategy", strategy]), 1)["wall ms"]


def endpoint(client, query, texts):
    client.post(
        "/rerank", json={"query": query, "documents": texts, "top_n": 10}
    ).raise_for_status()


def excerpting():
    """SciFact's 100 candidates, cut to 128 of Flan-T5's tokens."""
    judge, topics = LocalJudge(MODEL), iter(dataset("scifact", limit=31).topics)

    def run():
        topic = next(topics)
        excerpts(judge, topic.query, topic.texts, topic.texts)

    return {"set-up": "excerpts alone", "candidates": 100, **medians(run, 30)}


def rows():
    topics = dataset("dl23").topics + dataset("scifact").topics
    query, pool = topics[0].query, [*dict.fromkeys(text for each in topics for text in each.texts)]
    for (name, (judge, options)), size in product(SETUPS.items(), SIZES):
        setting, texts = {"set-up": name, "candidates": size}, pool[:size]
        with TestClient(create_app(Reranker(judge, **options)), "http://127.0.0.1") as client:
            served = "endpoint", partial(endpoint, client, query, texts)
            for interface, run in (*interfaces(judge, query, texts, **options), served):
                yield {**setting, "interface": interface, **medians(run, 9 if size < 1000 else 3)}
        if name in ("default", "listwise"):
            wall = command_line(query, texts, **options)
            yield {**setting, "interface": "command line, with start-up and HTTP", "wall ms": wall}
    for size, budget in (2000, 2000), (10_000, None):
        run = partial(Reranker(JUDGE, budget=budget).rerank, query, pool[:size])
        row = {"set-up": f"budget={budget}", "candidates": size, **medians(run, 1)}
        tracemalloc.start()
        run()
        yield row | {"peak MB": round(tracemalloc.get_traced_memory()[1] / 1e6)}
        tracemalloc.stop()
    yield excerpting()


if __name__ == "__main__":
    with MockServer() as mock, mock.as_default():
        save("overhead", rows())
