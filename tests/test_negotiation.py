"""Odd replies, and the bound on what finding a server's dialect may waste."""

import asyncio
import itertools
import traceback

import provider_mocks as mocks
import pytest
from langchain_core.language_models import SimpleChatModel
from langchain_openai import ChatOpenAI
from support import best, passages

from eval.mock_server import completion, error, judge
from prp_active import JudgeError, Reranker
from prp_active.judges import OpenAIJudge
from prp_active.judges.base import Adapted
from prp_active.judges.hosted.chat import ChatJudge, Completion

TEXTS = passages(12)


def bare(request):
    finish = "length" if mocks.limit_of(request) == 1 else "stop"
    return completion(request, mocks.label(request), finish=finish)


def wasted(server):
    return len(server.requests) - len({*map(mocks.prompt_of, server.requests)})


@pytest.mark.parametrize("at", [1, 5])
@pytest.mark.parametrize(
    "odd",
    [
        bare,
        lambda request: error(400),
        lambda request: completion(request, "The", [("The", -0.1)], "length"),
        lambda request: error(400, f"Cannot parse: {mocks.prompt_of(request)}"),
    ],
)
def test_one_odd_reply_does_not_cost_the_logprobs(server, odd, at):
    server.respond = lambda request: (odd if len(server.requests) == at else judge)(request)
    reranker = Reranker("openai:m", 3, 40)
    reranker.rerank("are logprobs not supported at this temperature", TEXTS)
    result = reranker.rerank("q", TEXTS)
    assert (result.verdicts, result.failures) == (0, {})


def test_one_refusal_of_what_has_worked_changes_nothing(server):
    refusal = error(400, "logprobs are not supported")
    server.respond = lambda request: refusal if len(server.requests) == 5 else judge(request)
    result = Reranker("openai:m", 3, 40).rerank("q", TEXTS)
    assert (result.verdicts, result.failures, wasted(server)) == (0, {}, 1)


def test_a_router_whose_providers_differ(server):
    turns = itertools.cycle([judge, bare, bare])
    server.respond = lambda request: next(turns)(request)
    result = Reranker("openai:m", 3, 30).rerank("q", TEXTS)
    assert (result.failures, wasted(server)) == ({}, 0)
    assert result.verdicts == result.calls * 2 // 3


def test_a_slow_reasoning_model(server):
    replies, respond = [], mocks.reasoning("low", "medium", "high")
    server.respond = lambda request: replies.append(respond(request)) or replies[-1]
    server.delay = 0.2
    result = Reranker("openai:m", budget=60).rerank("q", passages(100))
    assert wasted(server) == 2
    assert {each["reasoning_effort"] for each in server.requests[2:]} == {"low"}
    assert result.completion_tokens == 330 * (result.calls - 2)


def test_wasted_tokens_are_reported(server):
    server.respond = mocks.chatty_gateway
    result = Reranker("openai:m", 3, 30).rerank("q", TEXTS)
    assert (wasted(server), result.completion_tokens) == (1, len(server.requests))


def test_a_model_that_thinks_unasked_is_asked_not_to(server):
    def respond(request):
        if request.get("reasoning_effort") == "none":
            return judge(request)
        return completion(request, f"<think>Hmm.</think>{mocks.label(request)}")

    server.respond = respond
    assert Reranker("openai:m", 3, 30).rerank("q", TEXTS).verdicts == 1


def test_the_users_own_effort_is_kept(server):
    server.respond = mocks.reasoning("low", "medium", "high")
    result = Reranker(OpenAIJudge("m", extra_body={"reasoning_effort": "high"}), 3, 60).rerank(
        "q", TEXTS
    )
    assert result.order[:3] == best(TEXTS, 3)
    assert {each["reasoning_effort"] for each in server.requests} == {"high"}


class Refusal(Exception):
    status_code = 400


class Fussy(ChatJudge):
    """It refuses the first of these settings that it is given, and may have to think."""

    def __init__(self, refused, names_them, thinks):
        super().__init__("fussy", OpenAIJudge("m").dialect, True)
        self.refused, self.names_them, self.thinks = refused, names_them, thinks

    async def complete(self, prompt, dialect):
        given = {
            "logprobs": dialect.top_logprobs,
            "temperature": dialect.sets_temperature,
            "reasoning_effort": dialect.reasoning_effort,
            dialect.limit_name: dialect.max_tokens,
        }
        for name in filter(given.get, self.refused):
            raise Refusal(f"{name} is not supported" if self.names_them else "bad request")
        if self.thinks and (dialect.max_tokens or 330) < 330:
            return Completion("", is_cut_short=True)
        return Completion("B", [("B", -0.1), ("A", -3.0)] if dialect.top_logprobs else ())


@pytest.mark.parametrize("names_them", [True, False])
@pytest.mark.parametrize("thinks", [True, False])
def test_whatever_is_refused_at_most_three_calls_are_wasted(names_them, thinks):
    async def lessons(judge):
        for count in range(9):
            try:
                assert (await judge.ask(judge.request("q", "a", "b"))).evidence.lean < 0
            except Adapted:
                continue
            return count

    names = "logprobs", "temperature", "reasoning_effort", "max_tokens", "max_completion_tokens"
    for size in range(len(names) + 1):
        for refused in itertools.permutations(names, size):
            assert asyncio.run(lessons(Fussy(refused, names_them, thinks))) <= 3, refused


def test_a_limit_of_ours_that_overflows_the_context_is_dropped(server):
    thinker = mocks.thinker("<think>", "<think>")
    too_long = error(400, "This model's maximum context length is 4096 tokens.")
    server.respond = lambda r: too_long if r.get("max_tokens", 0) > 4000 else thinker(r)
    assert Reranker("openai:m", 3, 60).rerank("q", TEXTS).order[:3] == best(TEXTS, 3)


def test_a_verdict_that_begins_like_a_refusal(server):
    def respond(request):
        text = "I" if mocks.limit_of(request) == 1 else f"I choose {mocks.label(request)}."
        return completion(request, text, [("I", -0.1)], "length" if text == "I" else "stop")

    server.respond = respond
    assert Reranker("openai:m", 3, 60, "allpairs").rerank("q", TEXTS[:6]).order == best(
        TEXTS[:6], 6
    )


@pytest.mark.parametrize("status", [200, 404, 500])
def test_a_setting_refused_under_any_status_is_paid_for_once(server, status):
    refusal = error(status, "No upstream supports logprobs")
    server.respond = lambda request: refusal if "logprobs" in request else judge(request)
    for model in ("openai:m", ChatOpenAI(model="m", base_url=server.url, api_key="key")):
        server.requests.clear()
        result = Reranker(model, 3, 30).rerank("q", TEXTS)
        assert (result.calls, result.failures, wasted(server)) == (len(server.requests), {}, 1)


def test_a_model_that_takes_no_change_at_all():
    class Rigid(SimpleChatModel):
        _llm_type = "rigid"
        temperature: float = 0.7
        max_retries: int = 3

        def _call(self, messages, *_, **__):
            if (self.temperature, self.max_retries, self.disable_streaming) != (0.7, 3, False):
                raise RuntimeError("no")
            return mocks.label(messages[0].content)

    result = Reranker(Rigid(), 3, 60).rerank("q", TEXTS)
    assert (result.order[:3], result.failures) == (best(TEXTS, 3), {})


def test_an_error_that_quotes_the_passages_stays_out_of_tracebacks(server):
    server.respond = lambda request: error(422, f"Bad input: {mocks.prompt_of(request)}")
    with pytest.raises(JudgeError, match="HTTP 422") as raised:
        Reranker("openai:m").rerank("q", TEXTS)
    assert "pumps" not in "".join(traceback.format_exception(raised.value))
