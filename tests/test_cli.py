import csv
import json
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import ir_measures
import pytest
from support import CROSS_ENCODER, best, passages

from eval.mock_server import error, judge
from prp_active import Profile, Reranker
from prp_active.cli import main
from prp_active.cli.commands import _alternatives, _strategy
from prp_active.errors import needs_extra

TEXTS = passages(8)
SCORER = f"hf:{CROSS_ENCODER}"


def run(*arguments):
    return main([*map(str, arguments), "--judge", "openai:m"])


def test_rerank_json_from_standard_input(server):
    command = [sys.executable, "-m", "prp_active", "rerank", "q", "--judge", "openai:m", "--json"]
    lines = "\n".join(json.dumps({"id": f"d{at}", "text": text}) for at, text in enumerate(TEXTS))
    done = subprocess.run([*command, "--top-n", "2"], input=lines, capture_output=True, text=True)
    result = json.loads(done.stdout)
    assert [hit["id"] for hit in result["hits"]] == [f"d{at}" for at in best(TEXTS, 2)]
    assert (result["calls"], len(result["order"]), done.stderr) == (len(server.requests), 8, "")


def test_the_judges_options(server):
    Path("p.txt").write_text("".join(f"{text}. {'Filler. ' * 99}\n" for text in TEXTS))
    body = '{"reasoning_effort": "low"}'
    pace = "--requests-per-minute", 6000, "--request-timeout", 5
    assert run("rerank", "q", "p.txt", "--extra-body", body, "--passage-tokens", 30, *pace) == 0
    assert {request["reasoning_effort"] for request in server.requests} == {"low"}
    assert max(len(request["messages"][0]["content"]) for request in server.requests) < 500


@pytest.mark.parametrize(("word", "value"), [("False", False), ("false", False), ("True", True)])
def test_a_strategys_switch(word, value):
    assert _strategy(f"bias-aware:count_wins={word}").count_wins is value


@pytest.mark.parametrize(
    ("package", "source", "message"),
    [
        ("broken_extra", None, "broken_extra is not installed.*'eval' extra"),
        ("broken_extra", "import broken_extra.gone", "No module named 'broken_extra.gone'"),
        ("broken_extra", "import its_dependency", "No module named 'its_dependency'"),
        ("json.gone", None, "No module named 'json.gone'"),
    ],
)
def test_a_broken_extra_is_not_called_missing(monkeypatch, tmp_path, package, source, message):
    if source:
        Path(package).mkdir()
        Path(package, "__init__.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ImportError, match=message), needs_extra("eval"):
        __import__(package)


def test_the_table_shows_text_as_text(server, capsys):
    Path("p.txt").write_text("plain worth=1\n[bold]x[/red] \x1b[2J worth=9\n")
    assert run("rerank", "q", "p.txt") == 0
    _, first, second, *_ = capsys.readouterr().out.splitlines()
    assert "[bold]x[/red]  [2J" in first
    assert "plain" in second


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["rerank", "q", "absent.txt"], "absent.txt"),
        (["rerank", " ", "absent.txt"], "query is empty"),
        (["eval", "absent"], "no folder"),
        (["eval", "."], "no corpus.jsonl"),
        (["eval", "pumps", "--measure", "best@3"], "unknown measure"),
        (["eval", "pumps", "--strategy", "pac:n=2"], "cannot use the strategy"),
        (["eval", "pumps", "--strategy", "bias-aware:count_wins=no"], "true or false"),
        (["serve", "--host", "0.0.0.0"], "needs an API key"),
        (["serve", "--workers", "0"], "--workers must be 1 or more"),
        (["rerank", "q", "absent.txt", "--price", "1"], "give --dry-run too"),
        (["rerank", "q", "absent.txt", "--dry-run", "--price", "nan"], "--price must be 0 or more"),
        (["eval", "pumps", "--price", "1", "2", "3"], "one or two amounts"),
    ],
)
def test_errors_are_one_message(folder, capsys, arguments, message):
    assert run(*arguments) == 1
    assert message in capsys.readouterr().err


def test_eval_writes_what_it_prints(server, folder, capsys):
    grid = (
        "--strategy",
        "bias-aware",
        "pac:m=2,direction=both",
        "--budget",
        0,
        6,
        40,
        "--seed",
        0,
        1,
    )
    more = "--measure", "nDCG@10", "RR(rel=2)@10", "--price", 2, "--limit", 6, "--output", "out"
    assert run("eval", folder, "--run", folder / "first.run", *grid, *more) == 0
    with open("out/summary.csv") as file:
        rows = [row for row in csv.DictReader(file) if row["measure"] == "nDCG@10"]
    assert len(rows) == 5
    assert float(rows[0]["value"]) < 0.8
    assert float(rows[2]["value"]) == pytest.approx(1)
    assert float(rows[2]["p_value"]) < 0.01 < float(rows[2]["gain_low"])
    assert float(rows[1]["money"]) == pytest.approx(float(rows[1]["tokens"]) * 2e-6)
    assert f"{float(rows[1]['value']):.4f}" in capsys.readouterr().out
    assert Path("out/quality.png").read_bytes().startswith(b"\x89PNG")

    lines = [line.split() for line in (folder / "qrels/test.tsv").read_text().splitlines()[1:73]]
    qrels = [ir_measures.Qrel(query, doc, int(grade)) for query, doc, grade in lines]
    written = [
        ir_measures.read_trec_run(str(path)) for path in Path("out").glob("*aware.budget-6.*")
    ]
    values = [(ir_measures.nDCG @ 10).calc_aggregate(qrels, each) for each in written]
    assert sum(values) / 2 == pytest.approx(float(rows[1]["value"]))


def test_an_interrupted_eval_pays_for_nothing_twice(server, folder, capsys):
    arguments = (
        "eval",
        folder,
        "--budget",
        10,
        "--json",
        "--concurrent-queries",
        1,
        "--max-concurrency",
        1,
    )
    server.respond = lambda r: error(401) if len(server.requests) > 50 else judge(r)
    assert run(*arguments) == 1
    server.respond, paid = judge, {str(request) for request in server.requests[:50]}
    server.requests.clear()
    assert run(*arguments) == 0
    assert paid.isdisjoint(map(str, server.requests))
    assert json.loads(capsys.readouterr().out)[1]["cached"] == pytest.approx(50 / 12)


def test_budget_0_loads_no_model(folder, capsys):
    assert main(["eval", str(folder), "--budget", "0", "--judge", "hf:./absent", "--json"]) == 0
    assert [row["strategy"] for row in json.loads(capsys.readouterr().out)] == ["first stage"]


def test_a_cross_encoder_needs_no_judge(capsys):
    Path("p.txt").write_text("Cats purr.\nA pump moves water by pressure.\nIt rains.")
    alone = "--prior", SCORER, "--budget", "0", "--judge", "hf:./absent", "--cache", "a.db"
    assert main(["rerank", "How does a pump move water?", "p.txt", "--json", *alone]) == 0
    first, *others = json.loads(capsys.readouterr().out)["hits"]
    assert first["index"] == 1
    assert first["score"] > 0.5 > max(hit["score"] for hit in others)


def test_a_cross_encoder_in_eval_and_calibrate(server, folder, capsys):
    given = folder, "--run", folder / "first.run", "--prior", SCORER
    assert run("calibrate", *given, "--pairs", 20) == 0
    assert "Scorer" in capsys.readouterr().out
    assert run("eval", *given, "--limit", 2, "--alternatives", SCORER, "--json") == 0
    _, alone, ours = json.loads(capsys.readouterr().out)
    assert alone["strategy"] == ours["baseline"] == "ms-marco-MiniLM-L6-v2 alone"


def test_alternatives_that_share_a_name_keep_their_owners():
    assert [*_alternatives(["hf:a/model", "hf:b/model"])] == ["hf:a/model", "hf:b/model"]


def test_an_empty_input_is_remarked(server, capsys):
    Path("p.txt").touch()
    assert run("rerank", "q", "p.txt") == 0
    assert "no passages" in capsys.readouterr().err


def test_calibrate(server, folder, capsys):
    Path("few.jsonl").write_text('{"query": "q", "better": "a", "worse": "b"}')
    assert run("calibrate", "few.jsonl") == 0
    assert "too few" in capsys.readouterr().out
    assert not server.requests
    assert not Path("judge-profile.json").exists()
    assert run("calibrate", folder, "--run", folder / "first.run") == 0
    assert "agrees with 100%" in capsys.readouterr().out
    assert Profile.load("judge-profile.json").position_bias.value == pytest.approx(0, abs=0.01)
    assert run("eval", folder, "--profile", "judge-profile.json", "--limit", 2) == 0


def test_a_dry_run_prices_a_query_and_sends_nothing(server, capsys):
    Path("p.txt").write_text("\n".join(TEXTS))
    assert run("rerank", "q", "p.txt", "--dry-run", "--json", "--price", 2, 8) == 0
    found = json.loads(capsys.readouterr().out)
    money, expected = found.pop("money"), Reranker("openai:m").estimate("q", TEXTS)
    assert found == asdict(expected)
    assert money == pytest.approx((2 * expected.tokens + 6 * expected.calls) / 1e6)
    assert run("rerank", "q", "p.txt", "--dry-run", "--price", 2, 8) == 0
    assert f"{expected.tokens} tokens, costing {money:.6f}" in capsys.readouterr().out
    assert not server.requests


def test_a_token_budget(server, folder, capsys):
    Path("p.txt").write_text("\n".join(TEXTS))
    assert run("rerank", "q", "p.txt", "--token-budget", 300, "--json") == 0
    assert 0 < json.loads(capsys.readouterr().out)["tokens"] <= 300
    assert run("eval", folder, "--limit", 2, "--token-budget", 300, "--json") == 0
    assert 0 < json.loads(capsys.readouterr().out)[1]["tokens"] <= 300
