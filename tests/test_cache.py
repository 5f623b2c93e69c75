import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from mock_server import completion, error, judge
from support import Recorder, passages, wait_until

from prp_active import Reranker
from prp_active.judges import FunctionJudge, OpenAIJudge

TEXTS = passages(40)


def rerank(judge="openai:m", **options):
    return Reranker(judge, budget=30, cache="answers.db", **options).rerank("q", TEXTS)


def test_warm_and_cold_runs_agree_despite_retries_and_refusals(server):
    def respond(request):
        faults = {1: error(500), 5: completion(request, "Neither")}
        return faults.get(len(server.requests)) or judge(request)

    server.respond = respond
    cold, warm = rerank(), rerank()
    assert len(server.requests) == warm.cached == 30
    assert replace(warm, cached=0, seconds=0, failures={}) == replace(cold, seconds=0, failures={})
    assert b"pumps" not in b"".join(path.read_bytes() for path in Path().glob("answers.db*"))


def test_other_settings_miss(server):
    rerank()
    other_url = OpenAIJudge("m", base_url=server.url + "/other")
    for result in (rerank("openai:other"), rerank(criterion="newer"), rerank(other_url)):
        assert result.cached == 0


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
    [("user_version = 2", "version 2"), ("application_id = 7", "another program")],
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
