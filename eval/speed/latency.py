"""100 candidates against a mock that takes 300 ms a request, beside the frameworks' own rerankers.

The mock's delay ignores how much is read and written, which flatters the listwise rerankers.
Tokens are characters divided by four.
"""

import json
import re
import statistics
import time

from langchain_classic.retrievers.document_compressors import LLMListwiseRerank
from langchain_openai import ChatOpenAI
from llama_index.core.postprocessor import LLMRerank
from llama_index.core.postprocessor.rankGPT_rerank import RankGPTRerank
from llama_index.llms.openai import OpenAI

from eval.common import dataset, save
from eval.mock_server import MockServer, completion, judge
from eval.speed.interfaces import as_documents, as_nodes, interfaces
from prp_active import Reranker


def respond(request):
    prompt = str(request["messages"][-1]["content"])
    if "response_format" in request:
        return completion(request, json.dumps({"ranked_document_ids": [*range(100)]}))
    if "Relevance:" in prompt:
        return completion(request, "Doc: 1, Relevance: 9")
    is_rank_gpt = re.search(r"\[\] > \[\]", prompt)
    return completion(request, "[1] > [2]") if is_rank_gpt else judge(request)


def measure(server, name, run, repeats=3):
    seconds = []
    for _ in range(1 + repeats):
        server.requests.clear()
        started = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - started)
    characters = sum(
        len(str(message["content"])) for each in server.requests for message in each["messages"]
    )
    return {
        "reranker": name,
        "requests": len(server.requests),
        "prompt tokens": characters // 4,
        "first query, s": seconds[0],
        "later queries, s": statistics.median(seconds[1:] or seconds),
    }


def rows(server):
    topic = dataset("dl23", limit=1).topics[0]
    query, texts = topic.query, topic.texts
    for name, run in interfaces("openai:m", query, texts):
        yield measure(server, name, run)
    ours = Reranker("openai:m", strategy="listwise")
    yield measure(server, "our listwise", lambda: ours.rerank(query, texts))
    mohajer = Reranker("openai:m", strategy="mohajer")
    yield measure(server, "our mohajer", lambda: mohajer.rerank(query, texts), 0)
    llm = OpenAI("gpt-4o-mini", api_base=server.url, api_key="unused")
    for kind in (LLMRerank, RankGPTRerank):
        peer = kind(llm=llm, top_n=10)
        yield measure(
            server,
            kind.__name__,
            lambda p=peer: p.postprocess_nodes(as_nodes(texts), query_str=query),
            1,
        )
    listwise = LLMListwiseRerank.from_llm(
        ChatOpenAI(model="gpt-4o-mini", base_url=server.url, api_key="unused"), top_n=10
    )
    yield measure(
        server,
        "LLMListwiseRerank",
        lambda: listwise.compress_documents(as_documents(texts), query),
        1,
    )


if __name__ == "__main__":
    with MockServer(respond, delay=0.3) as mock, mock.as_default():
        save("latency", rows(mock))
