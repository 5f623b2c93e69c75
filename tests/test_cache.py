import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import openai
import pytest
from langchain_openai import ChatOpenAI
from llama_index.llms.openai import OpenAI
from support import Recorder, passages, wait_until

from eval.mock_server import completion, error, judge
from prp_active import Reranker
from prp_active.judges import FunctionJudge, OpenAIJudge

TEXTS = passages(40)


def rerank(judge="openai:m", **options):
    return Reranker(judge, budget=30, cache="answers.db", **options).rerank("q", TEXTS)


def test_warm_and_cold_runs_agree_despite_retries(server):
    def respond(request):
        return error(500) if len(server.requests) in (1, 5) else judge(request)

    server.respond = respond
    cold, warm = rerank(), rerank()
    assert len(server.requests) == warm.cached == 30
    assert replace(warm, cached=0, seconds=0, failures={}) == replace(cold, seconds=0, failures={})
    assert b"pumps" not in b"".join(path.read_bytes() for path in Path().glob("answers.db*"))


def test_other_settings_miss(server):
    rerank()
    other_url = OpenAIJudge("m", base_url=server.url + "/other")
    assert [rerank(other).cached for other in ("openai:other", other_url)] == [0, 0]
    criteria = None, "newer", None
    assert [rerank(strategy="heapsort", criterion=each).cached for each in criteria][1:] == [0, 30]


@pytest.mark.parametrize("is_stored", [False, True])
def test_an_unusable_answer_is_asked_again(server, is_stored):
    if is_stored:
        rerank()
        with closing(sqlite3.connect("answers.db")) as connection, connection:
            connection.execute("UPDATE answers SET logit = NULL")
    else:
        server.respond = lambda request: completion(request, "")
        assert "unusable answer" in rerank(on_error="keep").error
    server.respond = judge
    assert [(each.cached, each.error) for each in (rerank(), rerank())] == [(0, None), (30, None)]


def openai_client(url, key, headers):
    return OpenAIJudge("m", client=openai.OpenAI(api_key=key, default_headers=headers))


def http_client(url, key, headers):
    transport = openai.DefaultHttpxClient(headers=headers)
    return OpenAIJudge("m", client=openai.OpenAI(api_key=key, http_client=transport))


def langchain_model(url, key, headers):
    return ChatOpenAI(model="m", base_url=url, api_key=key, default_headers=headers)


def llama_index_llm(url, key, headers):
    return OpenAI("gpt-4o-mini", api_base=url, api_key=key, default_headers=headers)


@pytest.mark.parametrize("make", [openai_client, http_client, langchain_model, llama_index_llm])
def test_a_routing_header_misses_and_a_new_key_hits(server, make):
    clients = ("old", "small"), ("old", "large"), ("new", "small")
    found = [rerank(make(server.url, key, {"x-route": route})).cached for key, route in clients]
    assert found == [0, 0, 30]


def test_a_plain_judges_key_never_changes(server):
    assert OpenAIJudge("m").fingerprint() == f'["openai:m", "{server.url}/", {{}}]'


def test_a_function_needs_a_name():
    with pytest.raises(ValueError, match="FunctionJudge"):
        rerank(Recorder())
    found = [rerank(FunctionJudge(Recorder(), name=name)).cached for name in ("v1", "v1", "v2")]
    assert found == [0, 30, 0]


WRITER = """
import sys
from prp_active import Reranker
from prp_active.judges import FunctionJudge
judge = FunctionJudge(lambda q, a, b: 0.2 + 0.6 * (a < b), name="f")
reranker = Reranker(judge, cache="answers.db")
for number in range(10**5):
    reranker.rerank(f"{sys.argv[1]} {number}", list("abcdef"))
    if number == 5:
        open(sys.argv[1], "w").close()
"""


def test_concurrent_writers_that_get_killed():
    names = "one", "two", "three"
    writers = [
        subprocess.Popen([sys.executable, "-c", WRITER, name], stderr=subprocess.PIPE)
        for name in names
    ]
    try:
        wait_until(lambda: all(Path(name).exists() for name in names))
    finally:
        for writer in writers:
            writer.kill()
    assert [writer.communicate()[1] for writer in writers] == [b""] * 3
    reranker = Reranker(FunctionJudge(Recorder(), name="f"), cache="answers.db")
    for name in names:
        result = reranker.rerank(f"{name} 5", list("abcdef"))
        assert result.cached == result.calls > 0


@pytest.mark.parametrize(
    ("change", "message"),
    [("user_version = 3", "version 3"), ("application_id = 7", "another program")],
)
def test_a_file_of_another_kind_is_refused(server, change, message):
    rerank()
    with closing(sqlite3.connect("answers.db")) as connection:
        connection.execute(f"PRAGMA {change}")
    with pytest.raises(ValueError, match=message):
        rerank()


def test_a_text_file_is_left_alone():
    Path("answers.db").write_text("my notes\n" * 200)
    with pytest.raises(ValueError, match="not a database"):
        rerank()
    assert Path("answers.db").read_text() == "my notes\n" * 200
