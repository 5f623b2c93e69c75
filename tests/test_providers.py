"""Real client packages against mocks on loopback, a row each. docs/hosted.md shows these tables."""

import itertools
import logging
from functools import partial
from typing import NamedTuple

import provider_mocks as mocks
import pytest
from langchain_anthropic import ChatAnthropic
from langchain_aws import ChatBedrockConverse
from langchain_cohere import ChatCohere
from langchain_google_genai import ChatGoogleGenerativeAI
from langchain_groq import ChatGroq
from langchain_mistralai import ChatMistralAI
from langchain_ollama import ChatOllama
from langchain_openai import ChatOpenAI
from llama_index.llms.google_genai import GoogleGenAI
from llama_index.llms.ollama import Ollama
from llama_index.llms.openai import OpenAI
from llama_index.llms.openai_like import OpenAILike
from support import best, passages

from eval.mock_server import error, judge
from prp_active import JudgeError, Reranker

TEXTS = passages(10)
KEY = "very-secret"
GPT_5 = mocks.reasoning("minimal", "low", "medium", "high")
GPT_5_1 = mocks.reasoning("none", "low", "medium", "high")


class Row(NamedTuple):
    #: From the mock's address, without a path, to the judge.
    make: object
    respond: object = judge
    error: object = error
    has_logprobs: bool = False
    wasted: int = 0


def chat_openai(url, model="m", **settings):
    return ChatOpenAI(model=model, base_url=f"{url}/v1", api_key=KEY, **settings)


def bedrock(url):
    keys = {"aws_access_key_id": "id", "aws_secret_access_key": KEY}
    return ChatBedrockConverse(
        model="amazon.nova-lite-v1:0", region_name="us-east-1", endpoint_url=url, **keys
    )


def google_gen_ai(url):
    sizes = {"max_tokens": 256, "context_window": 8192}
    return GoogleGenAI("gemini-2.5-flash", api_key=KEY, http_options={"base_url": url}, **sizes)


def openai_like(url, **settings):
    return OpenAILike(model="m", api_base=f"{url}/v1", api_key=KEY, **settings)


FRAMEWORKS = {
    "ChatOpenAI": Row(chat_openai, has_logprobs=True),
    "ChatOpenAI, Responses": Row(
        partial(chat_openai, use_responses_api=True), mocks.openai_responses
    ),
    "ChatOpenAI, gpt-5": Row(partial(chat_openai, model="gpt-5-mini"), GPT_5, wasted=1),
    "ChatOpenAI, gpt-5.1": Row(partial(chat_openai, model="gpt-5.1"), GPT_5_1, has_logprobs=True),
    "ChatAnthropic": Row(
        lambda url: ChatAnthropic(model="claude-sonnet-5-5", base_url=url, api_key=KEY),
        mocks.anthropic,
        mocks.anthropic_error,
    ),
    "ChatGoogleGenerativeAI": Row(
        lambda url: ChatGoogleGenerativeAI(model="gemini-2.5-flash", base_url=url, api_key=KEY),
        mocks.google,
        mocks.google_error,
    ),
    "ChatCohere": Row(
        lambda url: ChatCohere(model="command-a", base_url=url, cohere_api_key=KEY),
        mocks.cohere,
        mocks.message_error,
    ),
    "ChatMistralAI": Row(
        lambda url: ChatMistralAI(model="m", base_url=f"{url}/v1", api_key=KEY),
        mocks.mistral,
        mocks.message_error,
    ),
    "ChatGroq": Row(lambda url: ChatGroq(model="m", base_url=url, api_key=KEY)),
    "ChatBedrockConverse": Row(bedrock, mocks.bedrock, mocks.message_error),
    "ChatOllama": Row(
        lambda url: ChatOllama(model="m", base_url=url), mocks.ollama, mocks.ollama_error, True
    ),
    "OpenAI": Row(
        lambda url: OpenAI("gpt-4o-mini", api_base=f"{url}/v1", api_key=KEY), has_logprobs=True
    ),
    "OpenAI, gpt-5": Row(
        lambda url: OpenAI("gpt-5-mini", api_base=f"{url}/v1", api_key=KEY), GPT_5, wasted=1
    ),
    "OpenAILike": Row(partial(openai_like, is_chat_model=True), has_logprobs=True),
    "OpenAILike, completions": Row(openai_like, mocks.openai_completions),
    "GoogleGenAI": Row(google_gen_ai, mocks.google, mocks.google_error),
    "Ollama": Row(
        lambda url: Ollama("m", base_url=url, context_window=4096), mocks.ollama, mocks.ollama_error
    ),
}


def shape(respond, has_logprobs, wasted, model="m"):
    return Row(lambda url: f"openai:{model}", respond, error, has_logprobs, wasted)


SHAPES = {
    "OpenAI's": shape(judge, True, 0),
    "five alternatives": shape(mocks.five_alternatives, True, 1),
    "a limit of 16 or more": shape(mocks.sixteen_tokens, True, 1),
    "older log-probabilities": shape(mocks.older_logprobs, True, 0),
    "a label in bold": shape(mocks.label_in_bold, True, 1),
    "gpt-5.1": shape(GPT_5_1, True, 0, "gpt-5.1"),
    "gpt-5.1 under another name": shape(GPT_5_1, True, 1),
    "gpt-5": shape(GPT_5, False, 1, "gpt-5-mini"),
    "gpt-5 under another name": shape(GPT_5, False, 2),
    "a model that thinks unless told": shape(mocks.thinks_unless_told, True, 1),
    "a model that opens <think>": shape(mocks.thinker("<think>", "<think>"), False, 1),
    "a template that opens <think>": shape(mocks.thinker("Okay", "Okay"), False, 1),
    "Gemini's": shape(mocks.gemini_compatible, False, 2),
    "Mistral's": shape(mocks.mistral, False, 1),
    "Mistral's, in parts": shape(mocks.mistral_reasoning, False, 1),
    "log-probabilities forbidden": shape(mocks.forbids_logprobs, False, 1),
    "a chatty gateway": shape(mocks.chatty_gateway, False, 1),
    "temperature refused mutely": shape(mocks.refuses_without_a_reason("temperature"), True, 1),
    "logprobs refused mutely": shape(mocks.refuses_without_a_reason("logprobs"), False, 2),
}


def rows(table):
    return pytest.mark.parametrize("row", table.values(), ids=table)


def reranker(server, row):
    return Reranker(row.make(server.url.removesuffix("/v1")), 3, 60)


@rows(FRAMEWORKS | SHAPES)
def test_it_ranks(server, row, caplog):
    replies = []
    server.respond = lambda request: replies.append(row.respond(request)) or replies[-1]
    ranker = reranker(server, row)
    for wasted in (row.wasted, 0):
        server.requests.clear()
        with caplog.at_level(logging.WARNING, "prp_active"):
            result = ranker.rerank("q", TEXTS)
        assert (result.order[:3], result.failures) == (best(TEXTS, 3), {})
        assert result.calls == len(server.requests)
        assert result.calls - len({*map(mocks.prompt_of, server.requests)}) == wasted
        assert result.verdicts == (0 if row.has_logprobs else result.calls - wasted)
        assert result.prompt_tokens > result.calls
    assert caplog.text.count("bare verdicts") == (not row.has_logprobs)


@rows(FRAMEWORKS)
@pytest.mark.parametrize(("status", "kind"), [(429, "rate limit"), (503, "HTTP 503")])
def test_no_client_retries_behind_the_budget(server, row, status, kind):
    turns = itertools.count(1)
    server.respond = lambda r: row.error(status) if next(turns) == 4 else row.respond(r)
    result = reranker(server, row).rerank("q", TEXTS)
    assert (result.calls, result.failures) == (len(server.requests), {kind: 1})


@rows(FRAMEWORKS)
@pytest.mark.parametrize(("status", "cause"), [(401, "API key"), (404, "model not found")])
def test_an_error_names_its_cause(server, row, status, cause):
    server.respond = lambda request: row.error(status)
    with pytest.raises(JudgeError, match=cause):
        reranker(server, row).rerank("q", TEXTS)
    assert len(server.requests) == 1


def test_the_users_own_calls_keep_their_retries(server):
    server.respond = mocks.bedrock
    llm = bedrock(server.url)
    Reranker(llm, budget=2).rerank("q", TEXTS)
    replies = [mocks.message_error(503)]
    server.respond = lambda request: replies.pop() if replies else mocks.bedrock(request)
    assert llm.invoke("worth=3").text == "Yes"
