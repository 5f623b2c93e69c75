"""The main job through one extra, in an environment that has no other. See check-package."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import prp_active
from eval.mock_server import MockServer

TEXTS = ["worth=1", "worth=9", "worth=5"]


def command(*arguments, judge="openai:m"):
    program = Path(sys.executable).with_name("prp-active")
    line = [program, *arguments, "--judge", judge, "--json"]
    return json.loads(subprocess.check_output(line, input="\n".join(TEXTS), text=True))


def core():
    assert not any(map(find_spec, ("torch", "llama_index", "langchain_core", "fastapi")))
    assert command("rerank", "q")["order"] == [1, 2, 0]


def local():
    assert command("rerank", "q", judge="hf:google/flan-t5-small")["prompt_tokens"] > 50


def llamaindex():
    from llama_index.core.schema import NodeWithScore, TextNode

    from prp_active.llama_index import PRPRerank

    nodes = [NodeWithScore(node=TextNode(text=text)) for text in TEXTS]
    assert PRPRerank("openai:m").postprocess_nodes(nodes, query_str="q")[0].text == TEXTS[1]


def langchain():
    from langchain_core.documents import Document

    from prp_active.langchain import PRPRerank

    documents = PRPRerank("openai:m").compress_documents([*map(Document, TEXTS)], "q")
    assert documents[0].page_content == TEXTS[1]


def evaluation():
    Path("corpus.tsv").write_text("".join(f"{at}\t{text}\n" for at, text in enumerate(TEXTS)))
    Path("queries.tsv").write_text("q\tworth\n")
    Path("qrels.tsv").write_text("q\t1\t1\n")
    assert command("eval", ".", "--no-cache")[1]["value"] == 1


def server():
    from fastapi.testclient import TestClient

    from prp_active.server import create_app

    client = TestClient(create_app(prp_active.Reranker("openai:m")))
    reply = client.post("/rerank", json={"query": "q", "documents": TEXTS}).json()
    assert reply["results"][0]["index"] == 1
    assert 'prp_active_requests_total{status="200"} 1.0' in client.get("/metrics").text


if __name__ == "__main__":
    home = Path(prp_active.__file__).parent
    assert home.is_relative_to(sys.prefix)
    assert (home / "py.typed").exists()
    jobs = {job.__name__: job for job in (core, local, llamaindex, langchain, server)}
    with MockServer() as mock, mock.as_default():
        (jobs | {"eval": evaluation})[sys.argv[1]]()
