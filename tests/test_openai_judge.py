import asyncio
import copy
import itertools
import logging
import pickle
import time
import traceback

import openai
import pytest
from support import best, passages

from eval.mock_server import DROP, HANG, Http, completion, error, judge
from prp_active import JudgeError, Reranker
from prp_active.judges import OpenAIJudge

TEXTS = passages(12)
KEY = "sk-very-secret"


def rerank(judge="openai:m", budget=48, **options):
    return Reranker(judge, 3, budget, **options).rerank("q", TEXTS)


def test_one_token_with_logprobs(server):
    result = rerank()
    assert result.order[:3] == best(TEXTS, 3)
    assert result.calls == len(server.requests) == result.completion_tokens
    assert {(each["max_tokens"], each["top_logprobs"]) for each in server.requests} == {(1, 20)}


FAULTS = {
    "rate limit": error(429, retry_after_ms="5"),
    "HTTP 503": error(503),
    "HTTP 400": error(400, code="content_filter"),
    "connection error": DROP,
    "timeout": HANG,
    "bad reply: JSONDecodeError": Http(200, "<html>Sign in</html>"),
    "bad reply: ErrorReply": error(200),
    "HTTP 502": error(200, code=502),
    "HTTP 403": error(403, "Your input was flagged: invalid API key"),
    "context length exceeded": error(400, code="context_length_exceeded"),
}


@pytest.mark.parametrize("kind", FAULTS)
def test_a_fault_costs_only_evidence(server, kind):
    turns = itertools.cycle([False, False, False, True])
    server.respond = lambda request: FAULTS[kind] if next(turns) else judge(request)
    result = rerank(OpenAIJudge("m", request_timeout=1), budget=40)
    assert result.order[0] == best(TEXTS, 1)[0]
    assert result.calls == len(server.requests) <= 40
    assert result.failures == {kind: result.calls // 4}


def test_a_refusal_never_moves_an_answer_to_another_pair(server):
    turns = itertools.cycle([False, True, False])
    server.respond = lambda request: (
        completion(request, "I'm sorry.") if next(turns) else judge(request)
    )
    result = rerank(budget=100)
    assert result.order[:3] == best(TEXTS, 3)
    assert result.failures["unusable answer"] > 3


def test_chatter_that_starts_with_a_is_no_evidence_even_with_logprobs(server):
    server.respond = lambda request: completion(request, "A good one!", [("A", -0.1), ("B", -5.0)])
    with pytest.raises(JudgeError, match="unusable answer"):
        rerank()


def test_retry_after_holds_back_every_request(server):
    times = []

    def respond(request):
        times.append(time.monotonic())
        return error(429, retry_after="0.6") if len(times) == 1 else judge(request)

    server.respond = respond
    assert rerank().failures == {"rate limit": 1}
    assert min(times[1:]) - times[0] >= 0.6


def test_a_long_retry_after_ends_the_rerank(server):
    server.respond = lambda r: (
        judge(r) if len(server.requests) < 9 else error(429, retry_after="900")
    )
    result = rerank()
    assert (result.stop_reason, result.error) == ("rate limit", None)
    assert result.calls == len(server.requests) <= 12


@pytest.mark.parametrize("answered", [0, 8])
def test_timeout_returns_the_order_so_far(server, answered):
    server.respond = lambda request: judge(request) if len(server.requests) <= answered else HANG
    result = rerank(timeout=1.5)
    assert result.stop_reason == "timeout"
    assert result.failures == {"timeout": len(server.requests) - answered}
    assert (result.order == list(range(12))) == (result.error is not None) == (not answered)


@pytest.mark.parametrize(
    ("reply", "message", "most_requests"),
    [
        (error(401, f"Incorrect API key provided: {KEY}"), "refused the API key", 1),
        (error(429, code="insufficient_quota"), "no quota", 1),
        (error(404, code="model_not_found"), "model not found", 1),
        (Http(400, [error(400, "API key not valid.").body]), "refused the API key", 1),
        (error(403), "HTTP 403.*rights", 12),
        (error(400, "The maximum context length is 512"), "context length.*passage_tokens", 12),
        (error(400, "Cannot parse: a passage about pumps"), "HTTP 400.*refused the request", 12),
        (DROP, "connection error.*closed the connection", 12),
        (error(500), "HTTP 500.*failing or overloaded", 12),
        (Http(200, {"choices": [{"message": {"content": None, "refusal": "No"}}]}), "unusable", 12),
    ],
)
def test_a_judge_that_cannot_work(server, caplog, reply, message, most_requests):
    server.respond = lambda request: reply
    broken = OpenAIJudge("m", api_key=KEY)
    with pytest.raises(JudgeError, match=message) as raised:
        rerank(broken)
    assert len(server.requests) <= most_requests
    with caplog.at_level(logging.DEBUG, "prp_active"):
        kept = rerank(broken, on_error="keep")
    assert (kept.order, kept.stop_reason) == (list(range(12)), "error")
    assert kept.error in caplog.text
    told = caplog.text + "".join(traceback.format_exception(raised.value))
    assert KEY not in told
    assert "pumps" not in told
    assert "running" not in told


def test_no_key_and_no_server(monkeypatch):
    with pytest.raises(JudgeError, match=r"connection error.*check that it is running"):
        rerank()
    monkeypatch.delenv("OPENAI_BASE_URL")
    with pytest.raises(JudgeError, match="OPENAI_API_KEY"):
        Reranker("openai:m")


@pytest.mark.parametrize("kind", ["OpenAI", "AsyncOpenAI", "AzureOpenAI", "AsyncAzureOpenAI"])
def test_the_callers_client(server, kind):
    where = (
        {"azure_endpoint": server.url, "api_version": "1"}
        if "Azure" in kind
        else {"base_url": server.url}
    )
    client = getattr(openai, kind)(api_key=KEY, default_headers={"x-team": "search"}, **where)
    server.respond = lambda request: error(500) if len(server.requests) == 2 else judge(request)
    reranker = Reranker(OpenAIJudge("m", client=client), 3, 60)
    for twin in (reranker, copy.deepcopy(reranker), pickle.loads(pickle.dumps(reranker)), reranker):
        before = len(server.requests)
        result = asyncio.run(twin.arerank("q", TEXTS))
        assert result.order[:3] == best(TEXTS, 3)
        assert result.calls == len(server.requests) - before
        assert KEY not in repr(twin) + repr(twin.options)
    assert len({head.split("\r\n")[0] for head in server.heads}) == 1
    assert all(KEY in head and "x-team: search" in head for head in server.heads)
    assert client.max_retries == 2


def test_criterion_prompt_and_extra_body(server):
    rerank(criterion="more recent", budget=1)
    rerank(prompt='{"q": {query}} Passage A: {first} Passage B: {second}', budget=1)
    rerank(OpenAIJudge("m", extra_body={"reasoning_effort": "none"}), budget=1)
    recent, whole, _ = (each["messages"][0]["content"] for each in server.requests)
    assert recent.startswith("Which passage is more recent,")
    assert whole.startswith('{"q": "q"} Passage A: "a passage')
    assert server.requests[2]["reasoning_effort"] == "none"


def test_a_default_sized_chunk_is_shown_whole(server):
    chunk = "A sentence of about eight tokens here. " * 125
    Reranker("openai:m").rerank("q", [chunk + "worth=1", chunk + "worth=2"])
    assert server.requests[0]["messages"][0]["content"].count("eight") == 250


def test_passages_that_are_shown_alike_make_no_repeated_prompt(server):
    texts = [f"A pump{chr(invisible)}moves water." for invisible in range(1, 9)]
    Reranker("openai:m", strategy="allpairs").rerank("q", texts)
    assert len(server.requests) == 1
