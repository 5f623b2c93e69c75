import asyncio
import copy
import pickle

import pytest
from langchain_classic.retrievers import ContextualCompressionRetriever
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.documents import Document
from langchain_core.language_models import FakeListChatModel
from langchain_core.retrievers import BaseRetriever
from langchain_openai import ChatOpenAI
from support import Recorder, best, passages, soft

from eval.mock_server import error, judge
from prp_active.langchain import PRPRerank

TEXTS = passages(10)
TOP = [str(index) for index in best(TEXTS, 3)]
KEY = "sk-very-secret"


def documents():
    return [
        Document(text, id=str(at), metadata={"bm25": at * 3 % 10}) for at, text in enumerate(TEXTS)
    ]


class Fixed(BaseRetriever):
    found: list

    def _get_relevant_documents(self, query, *, run_manager):
        return self.found


def retriever(judge, **options):
    compressor = PRPRerank(judge=judge, **{"top_n": 3, "budget": 60, **options})
    return ContextualCompressionRetriever(
        base_retriever=Fixed(found=documents()), base_compressor=compressor
    )


def ids(found):
    return [document.id for document in found]


def test_in_a_retriever():
    chain = retriever(soft)
    found = chain.invoke("q")
    assert ids(found) == TOP
    assert found == asyncio.run(chain.ainvoke("q"))
    assert all([*map(type, each.metadata.values())] == [int, float] for each in found)
    assert chain.base_retriever.found == documents()


def test_options():
    assert ids(retriever(soft, budget=0, score_key="bm25").invoke("q")) == ["3", "6", "9"]
    with pytest.raises(TypeError, match="scorekey"):
        PRPRerank(judge=soft, scorekey="bm25")


def test_the_judge_sees_the_metadata_that_is_named():
    recorder = Recorder()
    given = [Document(text, metadata={"company": "Acme", "owner": "x"}) for text in TEXTS[:2]]
    PRPRerank(judge=recorder, metadata_keys=["company", "date"]).compress_documents(given, "q")
    assert {*recorder.asked[0]} == {f"company: Acme\n\n{text}" for text in TEXTS[:2]}


def test_a_kept_order_is_marked():
    found = retriever(FakeListChatModel(responses=["No comment"]), on_error="keep").invoke("q")
    assert ids(found) == ["0", "1", "2"]
    assert "no usable answer" in found[0].metadata["rerank_error"]


def test_a_degraded_order_is_marked():
    found = retriever(lambda q, a, b: None if "=4" in a + b else soft(q, a, b)).invoke("q")
    assert "1 of 10 passages went unread" in found[0].metadata["rerank_degraded"]


def test_a_chat_model_is_traced_and_its_retries_are_counted(server):
    class Counter(BaseCallbackHandler):
        started = ()

        def on_chat_model_start(self, *_, tags, parent_run_id, **__):
            self.started += ((*tags, parent_run_id is not None),)

    llm = ChatOpenAI(model="m", base_url=server.url, api_key=KEY)
    server.respond = lambda request: error(500) if len(server.requests) == 1 else judge(request)
    counter, results = Counter(), []
    chain = retriever(llm, on_result=results.append, max_concurrency=1)
    assert ids(chain.invoke("q", {"callbacks": [counter]})) == TOP
    assert counter.started == (("nostream", True),) * len(server.requests)
    assert (results[0].calls, results[0].failures) == (len(server.requests), {"HTTP 500": 1})
    assert all(each["top_logprobs"] == 20 for each in server.requests)
    assert (llm.logprobs, llm.root_client.max_retries) == (None, 2)


def test_the_judges_tokens_stay_out_of_the_stream(server):
    chain = retriever(ChatOpenAI(model="m", base_url=server.url, api_key=KEY, streaming=True))

    async def events():
        return [event async for event in chain.astream_events("q")]

    found = asyncio.run(events())
    assert ids(found[-1]["data"]["output"]) == TOP
    assert "on_chat_model_stream" not in {event["event"] for event in found}
    assert not any(request.get("stream") for request in server.requests)


@pytest.mark.parametrize(
    "wrap", [lambda llm: llm, lambda llm: llm.bind(seed=1)], ids=["plain", "bound"]
)
def test_pickles_and_copies(server, wrap):
    llm, results = wrap(ChatOpenAI(model="m", base_url=server.url, api_key=KEY)), []
    server.respond = lambda request: error(500) if len(server.requests) == 1 else judge(request)
    compressor = retriever(llm, cache="answers.db", on_result=results.append).base_compressor
    for twin in (compressor, pickle.loads(pickle.dumps(compressor)), copy.deepcopy(compressor)):
        assert ids(twin.compress_documents(documents(), "q")) == TOP
        assert KEY not in repr(twin) + twin.model_dump_json()
    assert results[0].calls == len(server.requests)


@pytest.mark.parametrize(
    "wrap", [lambda llm: llm, lambda llm: llm.bind(seed=1)], ids=["plain", "bound"]
)
def test_changing_the_llm_never_files_one_models_answers_under_another(server, wrap):
    llm = ChatOpenAI(model="small", base_url=server.url, api_key=KEY)
    in_use = retriever(wrap(llm), cache="answers.db")
    in_use.invoke("q")
    llm.model_name = "large"
    in_use.invoke("another query")
    server.requests.clear()
    retriever(wrap(llm), cache="answers.db").invoke("another query")
    assert {request["model"] for request in server.requests} == {"large"}
