"""2,000 reranks, 32 at a time, over HTTP to a mock that fails a fifth of the requests.

It also limits its rate, works on only so many requests at once, and is slow over a few.
"""

import asyncio
import gc
import logging
import random
import re
import time
from collections import Counter

import psutil

from eval.common import save
from eval.mock_server import DROP, HANG, Http, MockServer, RateLimited, completion, error, judge
from prp_active import Reranker
from prp_active.judges import OpenAIJudge

BUDGET, CANDIDATES, AT_ONCE = 18, 20, 32
RATE, WORKERS, DELAY = 200, 8, 0.025


def soak(reranks):
    received, rng = Counter(), random.Random(0)

    def flaky(request):
        if rng.random() >= 0.2:
            return judge(request)._replace(delay=16 * DELAY if rng.random() < 0.02 else None)
        faults = [
            error(429, retry_after_ms="5"),
            error(503),
            DROP,
            Http(200, "<html>"),
            completion(request, ""),
            error(403, "The input was flagged"),
        ]
        return HANG if rng.random() < 0.02 else rng.choice(faults)

    limited = RateLimited(RATE, "bucket", respond=flaky)

    def respond(request):
        received[re.search(r"query (\d+)", request["messages"][0]["content"])[1]] += 1
        return limited(request)

    totals, memory, numbers = Counter(), [], iter(range(reranks))

    async def client(reranker):
        for number in numbers:
            texts = [f"text {at} worth={(at * 7 + number) % 20}" for at in range(CANDIDATES)]
            result = await asyncio.wait_for(reranker.arerank(f"query {number}", texts), 120)
            sent = received.pop(str(number))
            totals.update(
                lost=sorted(result.order) != list(range(CANDIDATES)),
                passed=sent > BUDGET,
                miscounted=sent > result.calls,
                calls=result.calls,
                failed=sum(result.failures.values()),
            )
            if (number + 1) % (reranks // 4) == 0:
                gc.collect()
                memory.append(round(psutil.Process().memory_info().rss / 1e6))

    async def clients(url):
        reranker = Reranker(OpenAIJudge("m", base_url=url, request_timeout=2), 5, BUDGET)
        await asyncio.gather(*(client(reranker) for _ in range(AT_ONCE)))

    started = time.monotonic()
    with MockServer(respond, DELAY, keeps_requests=False, workers=WORKERS) as server:
        asyncio.run(clients(server.url))
    return {
        "reranks": reranks,
        "requests": totals["calls"],
        "failed share": totals["failed"] / totals["calls"],
        "over the rate limit": limited.refused,
        "candidates lost": totals["lost"],
        "budgets passed": totals["passed"],
        "miscounted": totals["miscounted"],
        "MB after each quarter": " ".join(map(str, memory)),
        "seconds": time.monotonic() - started,
    }


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # Most of these reranks are degraded, and say so.
    save("soak", [soak(2000)])
