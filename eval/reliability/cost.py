"""Estimates and token budgets on real chunks, top 5 of 20.

The mock counts tokens as OpenAI's cl100k does, and prefers passages at random.
"""

import random
import re

import numpy as np
from llama_index.core.utils import get_tokenizer

from eval.common import dataset, save
from eval.mock_server import MockServer, judge
from prp_active import Reranker

QUERIES, TOKEN_BUDGET, TEMPLATE_TOKENS = 40, 6000, 7


def respond(request):
    prompt = request["messages"][0]["content"]
    valued = re.sub(
        r"(Passage(?: [AB])?:) (.*)",
        lambda found: f"{found[1]} worth={random.Random(found[2][:80]).gauss(0, 2):.2f}",
        prompt,
    )
    reply = judge({**request, "messages": [{"content": valued}]})
    tokens = len(get_tokenizer()(prompt)) + TEMPLATE_TOKENS
    reply.body["usage"] = {"prompt_tokens": tokens, "completion_tokens": 1}
    return reply


def error(reranker, topic):
    estimate = reranker.estimate(topic.query, topic.texts, topic.scores)
    return abs(estimate.tokens / reranker.rerank(topic.query, topic.texts, topic.scores).tokens - 1)


def rows():
    for name in ("financebench", "chunking-eval", "scifact"):
        topics = dataset(name, depth=20).topics
        topics, kept = topics[:: len(topics) // QUERIES][:QUERIES], Reranker("openai:m", 5)
        row = {"set": name}
        for label, make in (("new", lambda: Reranker("openai:m", 5)), ("kept", lambda k=kept: k)):
            errors = np.array([error(make(), topic) for topic in topics])
            row |= {
                f"{label}, mean error": errors.mean(),
                f"{label}, within 15%": np.mean(errors <= 0.15),
            }
        free, capped = (
            [kept.rerank(t.query, t.texts, t.scores, token_budget=tokens) for t in topics]
            for tokens in (None, TOKEN_BUDGET)
        )
        spent = [result.tokens for result in capped]
        yield row | {
            "tokens": np.mean([result.tokens for result in free]),
            "capped, mean": np.mean(spent),
            "capped, most": max(spent),
            "capped, unseen": sum(len(result.unseen) for result in capped),
        }


if __name__ == "__main__":
    with MockServer(respond, keeps_requests=False) as mock, mock.as_default():
        save("cost", rows())
