"""The defaults against mock servers that limit their rate, queue, or are slow over a few calls.

Each row has the same queries on a server without that fault beside it.
"""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from eval.common import run_suite
from eval.mock_server import MockServer, RateLimited, judge
from prp_active import Reranker
from prp_active.judges import OpenAIJudge
from prp_active.strategies import BiasAware

RATE, RATE_QUERIES = 5, 6
# A tenth of the default `request_timeout`, and of Ollama's 4 s, which keeps their ratio.
QUEUE_TIMEOUT, QUEUE_DELAY = 3.0, 0.4
USUAL_DELAY, STRAGGLER_QUERIES = 0.5, 200


def candidates(count, seed):
    """In the order of a first stage that sees each passage's worth through much noise."""
    rng = random.Random(seed)
    worths = [rng.gauss(0, 2) for _ in range(count)]
    worths.sort(key=lambda worth: -worth + rng.gauss(0, 3))
    return [f"passage {at} worth={worth:.3f}" for at, worth in enumerate(worths)]


class WholeRounds(BiasAware):
    takes_late_answers = False


def reranks(server, count, top_n, queries, at_once=1, strategy="bias-aware", **options):
    with server, ThreadPoolExecutor(at_once) as threads:
        reranker = Reranker(OpenAIJudge("m", base_url=server.url, **options), top_n, None, strategy)
        return [
            *threads.map(lambda n: reranker.rerank(f"q{n}", candidates(count, n)), range(queries))
        ]


def lost(results):
    return sum(sum(each.failures.values()) for each in results) / sum(
        each.calls for each in results
    )


def rate():
    free = reranks(MockServer(delay=0.3), 100, 10, RATE_QUERIES)

    def row(kind, tells):
        limited = RateLimited(RATE, kind, tells)
        first, *later = reranks(MockServer(limited, delay=0.3), 100, 10, RATE_QUERIES)
        answered = sum(each.calls for each in later) * (1 - lost(later))
        tops = [(a.order[:10], b.order[:10]) for a, b in zip(later, free[1:], strict=True)]
        return {
            "limiter": kind,
            "it tells": tells,
            "lost in the first query": lost([first]),
            "lost later": lost(later),
            "share of the rate": answered / sum(each.seconds for each in later) / RATE,
            "of the top 10, as with no limit": np.mean([len({*a} & {*b}) for a, b in tops]).item(),
            "in the same place": np.mean([np.equal(a, b).sum() for a, b in tops]).item(),
        }

    kinds = [(k, t) for k in ("bucket", "fixed", "sliding") for t in ("nothing", "wait", "quota")]
    with ThreadPoolExecutor(len(kinds)) as threads:
        yield from threads.map(lambda kind: row(*kind), kinds)


def queue():
    for workers, at_once in ((1000, 1), (1, 1), (1, 2)):
        server, started = MockServer(delay=QUEUE_DELAY, workers=workers), time.monotonic()
        results = reranks(server, 100, 10, 2, at_once, request_timeout=QUEUE_TIMEOUT)
        yield {
            "requests worked on at once": workers,
            "queries at once": at_once,
            "calls": sum(each.calls for each in results),
            "timed out": sum(each.failures.get("timeout", 0) for each in results),
            "lost": lost(results),
            "most in flight": server.most_in_flight,
            "seconds": time.monotonic() - started,
        }


def stragglers():
    usual = None
    for share, strategy in ((0, BiasAware()), (0.02, WholeRounds()), (0.02, BiasAware())):
        rng = random.Random(0)

        def respond(request, rng=rng, share=share):
            return judge(request)._replace(delay=USUAL_DELAY * (16 if rng.random() < share else 1))

        server = MockServer(respond, keeps_requests=False)
        results = reranks(server, 20, 5, STRAGGLER_QUERIES, 4, strategy)
        median, p95 = np.percentile([each.seconds for each in results], [50, 95]).tolist()
        usual = usual or (median, results)
        tops = zip(results, usual[1], strict=True)
        yield {
            "slow share": share,
            "leaves stragglers": strategy.takes_late_answers,
            "median, s": median,
            "p95, s": p95,
            "p95 over the usual median": p95 / usual[0],
            "lost": lost(results),
            "of the usual top 5": np.mean(
                [len({*a.order[:5]} & {*b.order[:5]}) for a, b in tops]
            ).item(),
        }


SUITES = {"rate": rate, "queue": queue, "stragglers": stragglers}

if __name__ == "__main__":
    run_suite("limits", SUITES)
