import asyncio
import copy
import pickle
import threading

import pytest
from llama_index.core import Settings
from llama_index.core.callbacks import (
    CallbackManager,
    CBEventType,
    EventPayload,
    LlamaDebugHandler,
    TokenCountingHandler,
)
from llama_index.core.instrumentation import get_dispatcher
from llama_index.core.instrumentation.event_handlers import BaseEventHandler
from llama_index.core.llms import CompletionResponse, MockLLM
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import ImageNode, NodeWithScore, TextNode
from llama_index.llms.openai import OpenAI
from support import Recorder, best, passages, soft

from eval.mock_server import error, judge, margin
from prp_active import JudgeError
from prp_active.judges import OpenAIJudge
from prp_active.llama_index import PRPRerank

TEXTS = passages(10)
TOP = [f"n{index}" for index in best(TEXTS, 3)]
KEY = "sk-very-secret"


def nodes():
    return [
        NodeWithScore(
            node=TextNode(id_=f"n{at}", text=text, metadata={"page": at}), score=1 / (at + 1)
        )
        for at, text in enumerate(TEXTS)
    ]


def top(reranker):
    return [each.node_id for each in reranker.postprocess_nodes(nodes(), query_str="q")]


@pytest.mark.parametrize("is_async", [False, True])
def test_in_a_query_engine(is_async, monkeypatch):
    given, events, handler = nodes(), [], LlamaDebugHandler(print_trace_on_end=False)

    class Fixed(BaseRetriever):
        def _retrieve(self, query_bundle):
            return given

    class Listener(BaseEventHandler):
        def handle(self, event, **_):
            events.append(event.class_name())

    monkeypatch.setattr(get_dispatcher(), "event_handlers", [Listener()])
    engine = RetrieverQueryEngine.from_args(
        Fixed(),
        llm=MockLLM(),
        node_postprocessors=[PRPRerank(judge=soft, top_n=3, budget=40)],
        callback_manager=CallbackManager([handler]),
    )
    found = (asyncio.run(engine.aquery("q")) if is_async else engine.query("q")).source_nodes

    assert [each.node_id for each in found] == TOP
    assert all(
        type(each.score) is float and each.node is given[each.metadata["page"]].node
        for each in found
    )
    assert given == nodes()
    ((start, end),) = handler.get_event_pairs(CBEventType.RERANKING)
    assert (start.payload[EventPayload.TOP_K], end.payload[EventPayload.NODES]) == (3, found)
    assert [name for name in events if "ReRank" in name] == ["ReRankStartEvent", "ReRankEndEvent"]


def test_the_judge_sees_only_metadata_meant_for_an_llm():
    recorder, given = Recorder(), nodes()[:2]
    for each in given:
        each.node.metadata["owner"], each.node.excluded_llm_metadata_keys, each.score = (
            "x",
            ["owner"],
            None,
        )
    PRPRerank(recorder).postprocess_nodes(given, query_str="q")
    assert "page: " in recorder.asked[0][0]
    assert "owner" not in str(recorder.asked)


def test_an_image_keeps_its_place_and_a_nan_score_is_ignored():
    image = NodeWithScore(node=ImageNode(id_="image", image_path="pump.png"), score=float("nan"))
    found = PRPRerank(soft, 3).postprocess_nodes([image, *nodes()], query_str="q")
    assert [each.node_id for each in found] == ["image", *TOP[:2]]
    assert found[0].score > found[1].score > found[2].score


def test_shared_metadata_never_crowds_out_the_text(server):
    given = nodes()
    for each in given:
        each.node.metadata["keywords"] = "pumps, valves and seals; " * 18
    reranker = PRPRerank(OpenAIJudge("m", passage_tokens=40), 3, 40)
    assert [each.node_id for each in reranker.postprocess_nodes(given, query_str="pumps")] == TOP


def test_options():
    with pytest.raises(TypeError, match="topn"):
        PRPRerank(judge=soft, topn=3)
    with pytest.raises(ValueError, match="needs the query"):
        PRPRerank(judge=soft).postprocess_nodes(nodes())
    results = []
    reranker = PRPRerank(judge=soft, strategy="heapsort", on_result=results.append)
    reranker.top_n = 3
    assert top(reranker) == TOP
    assert results[0].stop_reason == "settled"
    assert reranker.postprocess_nodes([], query_str="q") == []


def test_json_round_trip(server):
    reranker = PRPRerank(judge="openai:m", top_n=3, strategy="mohajer")
    twin = PRPRerank.from_json(reranker.to_json())
    assert (twin.class_name(), twin.options, top(twin)) == (
        "PRPRerank",
        {"strategy": "mohajer"},
        TOP,
    )


def test_settings_llm_is_the_default_and_may_answer_in_text(monkeypatch):
    class Talker(MockLLM):
        def complete(self, prompt, **_):
            return CompletionResponse(
                text=f"**{'AB'[margin({'messages': [{'content': prompt}]}) < 0]}**"
            )

    monkeypatch.setattr(Settings, "_llm", Talker())
    assert top(PRPRerank(top_n=3, budget=60)) == TOP


def test_an_llm_with_logprobs_is_used_through_a_copy(server):
    llm, results = OpenAI("gpt-4o-mini", api_base=server.url, api_key=KEY, max_tokens=99), []
    client = llm._get_client()
    server.respond = lambda request: error(500) if len(server.requests) == 3 else judge(request)
    reranker = PRPRerank(llm, top_n=3, budget=40, cache="answers.db", on_result=results.append)
    assert top(reranker) == TOP
    assert (results[0].calls, results[0].failures) == (len(server.requests), {"HTTP 500": 1})
    assert results[0].prompt_tokens > 0
    assert {(each["max_tokens"], each["top_logprobs"]) for each in server.requests} == {(1, 20)}

    reranker.callback_manager.lock = threading.Lock()
    for twin in (pickle.loads(pickle.dumps(reranker)), copy.deepcopy(reranker), reranker):
        assert top(twin) == TOP
        assert KEY not in repr(twin) + twin.to_json()
    assert len(server.requests) == results[0].calls
    assert (llm.max_tokens, llm.logprobs, llm._client, client.max_retries) == (99, None, client, 3)
    assert reranker.callback_manager.lock


@pytest.mark.parametrize("is_string", [True, False])
def test_the_judges_tokens_are_counted_once(server, is_string):
    counter, results = TokenCountingHandler(tokenizer=str.split), []
    traced = {"callback_manager": CallbackManager([counter])}
    llm = OpenAI("gpt-4o-mini", api_base=server.url, api_key=KEY, **traced)
    top(PRPRerank("openai:m" if is_string else llm, on_result=results.append, **traced))
    assert counter.total_llm_token_count == results[0].tokens > 0


def test_a_bad_key(server):
    server.respond = lambda request: error(401)
    with pytest.raises(JudgeError, match="API key"):
        top(PRPRerank(OpenAI("gpt-4o-mini", api_base=server.url, api_key=KEY)))
