"""The defaults with a strong judge, simulated."""

import random
from itertools import product

import numpy as np
from scipy.special import expit

from eval.common import run_suite
from eval.quality import replay as tool
from eval.quality.live import SCORER
from prp_active import Reranker

TOPICS = ["valves", "seals", "motors", "paint", "shipping", "prices", "filters"]


def kept(cases, strategy, verdicts, **options):
    """The share of the judge's gain that is kept on real RAG lists, all of them tuning sets."""
    found = [tool.measure(c, strategy=strategy, verdicts_only=verdicts, **options) for c in cases]
    means = tool.Outcome(*np.mean(found, 0).tolist())
    row = {"strategy": strategy, "verdicts": verdicts}
    row |= {name: getattr(means, name) for name in ("kept", "calls", "rounds", "reads")}
    return row | {"least kept": float(min(each.kept for each in found))}


def replay():
    for strategy, verdicts in [
        *product(("bias-aware", "hybrid"), (False, True)),
        *product(("listwise", "sliding-window", "mohajer"), [True]),
    ]:
        yield kept(tool.CASES, strategy, verdicts)


def scorer():
    """The short lists, with the real cross-encoder as the prior."""
    short = [case for case in tool.CASES if case.depth < 100]
    for setting in ("bias-aware", False), ("bias-aware", True), ("listwise", True):
        yield kept(short, *setting, queries=50, prior=SCORER)


def haystack(size, place, near_copies=0):
    texts = [f"item{at} is a note on {TOPICS[at % 7]} and {TOPICS[at % 5]}" for at in range(size)]
    draft = "the pump warranty covers parts and labour at any dealer in the country, draft"
    for step in range(1, min(near_copies, size - 1) + 1):
        texts[(place + step) % size] = f"{draft} {step}"
    texts[place] = f"{draft} ANSWER"
    return texts


def always_right(sureness, otherwise):
    """`otherwise(first, second)` answers where neither passage is the answer."""

    def judge(query, first, second):
        if "ANSWER" in first + second:
            return sureness if "ANSWER" in first else 1 - sureness
        return otherwise(first, second)

    return judge


def hidden(text):
    return random.Random(text).gauss()


ALWAYS_RIGHT = {
    "ties": always_right(0.99, lambda *_: 0.5),
    "modest": always_right(0.9, lambda *pair: random.Random(str(pair)).uniform(0.3, 0.7)),
    "graded": always_right(0.999, lambda a, b: expit(hidden(a) - hidden(b))),
    "saturated": always_right(0.95, lambda a, b: 0.95 if hidden(a) > hidden(b) else 0.05),
    "verdicts, in an order": always_right(1.0, lambda a, b: hidden(a) > hidden(b)),
    "verdicts, at random": always_right(1.0, lambda *pair: hidden(str(pair)) > 0),
    "verdicts, else A": always_right(1.0, lambda *_: 1.0),
    "verdicts, else neither": always_right(1.0, lambda *_: 0.5),
}


def only_answer():
    """One answer, in each place in turn, every other time with four near-copies."""
    for name, (size, top_n) in product(ALWAYS_RIGHT, [(20, 5), (100, 10), (200, 1)]):
        reranker = Reranker(ALWAYS_RIGHT[name], top_n)
        ranks = np.array(
            [
                reranker.rerank(f"q{place}", haystack(size, place, 4 * (place % 2))).order.index(
                    place
                )
                for place in range(size)
            ]
        )
        row = {"judge": name, "candidates": size, "top_n": top_n}
        yield row | {"returned": float(np.mean(ranks < top_n)), "first": float(np.mean(ranks == 0))}


SUITES = {"replay": replay, "scorer": scorer, "only_answer": only_answer}

if __name__ == "__main__":
    run_suite("strong_judge", SUITES)
