"""A chat model on a CPU: reading shared prefixes once, beside a padded batch in the same run."""

import time

from eval.common import CHAT_MODEL, dataset, save
from prp_active import Reranker
from prp_active.judges import LocalJudge
from prp_active.judges.local import stock

QUERIES, BUDGET = 2, 10


def rows():
    in_turn, seconds = stock.causal_in_turn, {}

    def both_ways(*arguments, **options):
        for name, forward in (("padded batch", stock.causal), ("ours", in_turn)):
            started = time.perf_counter()
            logits = forward(*arguments, **options)
            seconds[name] = seconds.get(name, 0) + time.perf_counter() - started
        return logits

    stock.causal_in_turn = both_ways
    reranker = Reranker(LocalJudge(CHAT_MODEL, device="cpu"), budget=BUDGET)
    reranker.rerank("warm up", ["one", "two"])
    for name in ("dl23", "scifact"):
        seconds.clear()
        topics = dataset(name, limit=QUERIES).topics
        calls = sum(reranker.rerank(t.query, t.texts, t.scores).calls for t in topics)
        yield {
            "dataset": name,
            **{f"{way}, seconds a call": taken / calls for way, taken in seconds.items()},
            "times faster": seconds["padded batch"] / seconds["ours"],
        }


if __name__ == "__main__":
    save("chat_speed", rows())
