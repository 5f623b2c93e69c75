"""Our own time a query, with a judge that answers at once, on SciFact and DL23 passages."""

import statistics
import subprocess
import sys
import time
import tracemalloc

from eval.common import dataset, save
from eval.mock_server import MockServer
from eval.speed.interfaces import interfaces
from prp_active import Reranker

SIZES = [(10, None), (100, None), (100, 50), (1000, None), (2000, 2000), (10_000, None)]


def judge(query, first, second):
    return (
        0.05
        + 0.9 * (len(first) * len(second) % 7 + 9 * len(first) / (len(first) + len(second))) / 15
    )


def medians(run, repeats):
    run()
    timings = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        run()
        timings.append((time.perf_counter() - wall, time.process_time() - cpu))
    wall, cpu = (1000 * statistics.median(column) for column in zip(*timings, strict=True))
    return {"wall ms": round(wall, 1), "CPU ms": round(cpu, 1)}


def command_line(query, texts, budget):
    command = [
        sys.executable,
        "-m",
        "prp_active",
        "rerank",
        query,
        "--judge",
        "openai:m",
        *(["--budget", str(budget)] if budget else []),
    ]
    lines = "\n".join(" ".join(text.split()) for text in texts)
    return medians(
        lambda: subprocess.run(command, input=lines, text=True, capture_output=True, check=True), 1
    )


def rows():
    topics = dataset("dl23").topics
    pool = [
        *dict.fromkeys(text for each in topics + dataset("scifact").topics for text in each.texts)
    ]
    query = topics[0].query
    for size, budget in SIZES:
        setting, texts = {"candidates": size, "budget": budget}, pool[:size]
        for name, run in interfaces(judge, query, texts, budget=budget):
            yield {**setting, "interface": name, **medians(run, 21 if size <= 100 else 3)}
        wall = command_line(query, texts, budget)["wall ms"]
        yield {**setting, "interface": "command line, with start-up and HTTP", "wall ms": wall}
        verdicts = Reranker(lambda *asked: judge(*asked) > 0.5, budget=budget)
        timing = medians(lambda r=verdicts, t=texts: r.rerank(query, t), 21 if size <= 100 else 3)
        yield {**setting, "interface": "Reranker, bare verdicts", **timing}
        tracemalloc.start()
        calls = Reranker(judge, budget=budget).rerank(query, texts).calls
        yield {
            **setting,
            "interface": "Reranker",
            "calls": calls,
            "peak MB": round(tracemalloc.get_traced_memory()[1] / 1e6),
        }
        tracemalloc.stop()


if __name__ == "__main__":
    with MockServer() as mock, mock.as_default():
        save("overhead", rows())
