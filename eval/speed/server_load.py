"""The endpoint's latency for one client and for 32, with a mock judge that takes 300 ms.

Server, load and mock share this machine. The mock is reached over HTTP, or is an in-process judge.
"""

import asyncio
import contextlib
import io
import multiprocessing
import socket
import time

import aiohttp
import numpy as np

from eval.common import dataset, save
from eval.mock_server import MockServer
from prp_active import Reranker
from prp_active.evidence import Evidence
from prp_active.judges import Judge, OpenAIJudge, Reply
from prp_active.server import serve

DELAY, DOCUMENTS, TOP_N, NO_LIMIT = 0.3, 20, 5, 1000


class SlowJudge(Judge):
    async def ask(self, request):
        await asyncio.sleep(DELAY)
        _, first, second = request.texts
        return Reply(Evidence((len(first) - len(second)) / 200))


def run_server(port, url, strategy):
    judge = (
        OpenAIJudge("m", base_url=url, max_concurrency=NO_LIMIT)
        if url
        else SlowJudge("slow", NO_LIMIT)
    )
    with contextlib.redirect_stdout(io.StringIO()):
        serve(Reranker(judge, strategy=strategy), port=port)


async def load(port, clients, seconds, topics):
    latencies, errors, end = [], 0, time.monotonic() + seconds

    async def client(session, topic):
        nonlocal errors
        body = {"query": topic.query, "documents": topic.texts[:DOCUMENTS], "top_n": TOP_N}
        while (started := time.monotonic()) < end:
            async with session.post(f"http://127.0.0.1:{port}/rerank", json=body) as response:
                reply = await response.json()
            errors += response.status != 200 or bool(reply["prp_active"]["failures"])
            latencies.append(time.monotonic() - started)

    async with aiohttp.ClientSession() as session:
        await asyncio.gather(*(client(session, topic) for topic in topics[:clients]))
    return float(np.percentile(latencies, 95)), len(latencies), errors


def measure(url, strategy, topics):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = multiprocessing.get_context("spawn").Process(
        target=run_server, args=(port, url, strategy), daemon=True
    )
    server.start()
    for _ in range(300):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            break
        time.sleep(0.1)
    asyncio.run(load(port, 1, 1, topics))
    alone, _, _ = asyncio.run(load(port, 1, 8, topics))
    together, requests, errors = asyncio.run(load(port, 32, 20, topics))
    server.terminate()
    return {
        "mock": "over HTTP" if url else "in process",
        "strategy": strategy,
        "p95 alone, s": alone,
        "p95 of 32, s": together,
        "ratio": together / alone,
        "requests": requests,
        "errors": errors,
    }


if __name__ == "__main__":
    queries = dataset("dl23", limit=32).topics
    with MockServer(delay=DELAY, keeps_requests=False) as mock:
        cases = (None, "bias-aware"), (mock.url, "bias-aware"), (mock.url, "listwise")
        save("server_load", (measure(*case, queries) for case in cases))
