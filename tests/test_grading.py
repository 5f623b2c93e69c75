import csv
import json
import signal
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from langchain_openai import ChatOpenAI
from support import SMALL_T5, passages, soft, wait_until

from eval.mock_server import HANG, completion, error, judge, worth
from prp_active import JudgeError
from prp_active.cli import main
from prp_active.evaluation import evaluate, load_dataset, load_log
from prp_active.evaluation.grader import Grader
from prp_active.judges import FunctionJudge
from prp_active.judges.forms.grade import GRADE

SHEET = Path("out/log.retriever.model-labelled-qrels.csv")
GRADED = "--grader", "openai:grader"


def true_grade(query, text):
    return max(0, int(worth(text)) - 8)


def is_grading(request):
    return request["messages"][-1]["content"].startswith("Grade")


def judge_and_grade(request):
    if not is_grading(request):
        return judge(request)
    return completion(request, str(true_grade("", request["messages"][-1]["content"])))


@pytest.fixture
def server(server):
    server.respond = judge_and_grade
    return server


def write_log(*records):
    Path("log.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    return "log.jsonl"


@pytest.fixture
def log():
    return write_log(*({"query": f"pumps {at}", "passages": passages(12, at)} for at in range(12)))


def run(*arguments):
    return main(["eval", *map(str, arguments), "--judge", "openai:m", "--output", "out"])


def values():
    return [row["value"] for row in json.loads(Path("out/summary.json").read_text())]


def read_sheet(path=SHEET):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [*csv.DictReader(file)]


def write_sheet(path, rows, separator=","):
    with open(path, "w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=separator)
        writer.writeheader()
        writer.writerows(rows)


def test_a_log_and_a_grader_give_a_recommendation(server, log, capsys):
    assert run(log, *GRADED, "--budget", 40, "--grader-budget", 11) == 0
    said = capsys.readouterr().out
    assert "model-labelled" in said
    assert said.splitlines()[-1].startswith("Recommendation: use bias-aware, budget 40")
    prompts = [each["messages"] for each in server.requests if each["model"] == "grader"]
    assert 0 < len(prompts) == len(read_sheet()) <= 11 * 12
    assert {str(prompt).count("worth=") for prompt in prompts} == {1}
    assert not any(word in str(prompts) for word in ("bias-aware", "first stage", "rank"))
    assert all(int(row["grade"]) == true_grade("", row["passage"]) for row in read_sheet())


def test_a_true_grader_finds_what_the_qrels_do(folder):
    data = load_dataset(folder, folder / "first.run")
    by_qrels, by_grader = (
        [row.per_query for row in evaluate(data, soft, budgets=[60], grader=grader).rows]
        for grader in (None, true_grade)
    )
    assert by_grader == by_qrels


@pytest.mark.parametrize("budget", [1, 4])
def test_the_budget_of_grades_holds_for_each_query(log, budget):
    asked = []
    report = evaluate(
        load_log(log), soft, grader=lambda query, _: asked.append(query) or 1, grader_budget=budget
    )
    assert {*Counter(asked).values()} == {budget}
    assert "pooled passages have none" in report.conclusion()


@pytest.mark.parametrize("separator", ",;\t")
def test_corrected_grades_are_given_back(server, log, capsys, separator):
    assert run(log, *GRADED, "--grader-budget", 6) == 0
    before, rows = values(), read_sheet()
    write_sheet("same.csv", rows[::-1], separator)
    write_sheet("fixed.csv", [row | {"grade": 3 - int(row["grade"])} for row in rows], separator)
    server.requests.clear()
    assert run(log, "--qrels", "same.csv") == 0
    assert values() == before
    assert run(log, "--qrels", "fixed.csv") == 0
    assert values()[1] < values()[0]
    assert "72 of them since corrected" in capsys.readouterr().out
    assert not server.requests
    assert run(log, "--qrels", "fixed.csv", *GRADED, "--grader-budget", 7) == 0
    assert len(server.requests) == 12
    assert sum(row["grade"] != row["model-grade"] for row in read_sheet()) == 72


def test_corrections_made_in_place_outlive_the_next_run(server, log):
    assert run(log, *GRADED, "--budget", 0) == run(log, *GRADED, "--budget", 0) == 0
    assert not [*Path("out").glob("*earlier*")]
    write_sheet(SHEET, rows := [row | {"grade": "2"} for row in read_sheet()])
    assert run(log, *GRADED, "--budget", 0) == 0
    assert read_sheet(SHEET.with_suffix(".earlier-1.csv")) == rows


def test_the_sheet_is_safe_in_a_spreadsheet_and_keeps_its_ids():
    ids = "=cmd", "007", "1e5", "-3", "12345678901234567890", "a b", "12"
    texts = (
        '=HYPERLINK("x")',
        " @SUM(1)",
        "\t+1",
        "two\nlines, \u4e2d",
        "a;=1+1",
        "\ud800",
        "x" * 40_000,
    )
    found = [{"id": key, "text": text} for key, text in zip(ids, texts, strict=True)]
    data = load_log(write_log({"query": "=1+1", "passages": found}))
    report = evaluate(data, soft, budgets=[0], grader=lambda query, text: len(text) % 4)
    report.save("out")
    cells = [cell for row in read_sheet() for each in row.values() for cell in each.split(";")]
    assert not any(cell.lstrip().startswith(tuple("=+-@")) or len(cell) > 32_767 for cell in cells)
    assert {"'007", "'1e5", "'12345678901234567890", "12"} <= {*cells}
    again = evaluate(data, soft, budgets=[0], qrels=SHEET)
    assert again.sheets == report.sheets


def test_a_persons_qrels_for_a_log_leave_the_rest_irrelevant():
    found = [{"id": doc, "text": doc} for doc in "abc"]
    log = write_log(*({"id": key, "query": key, "passages": found} for key in "qr"))
    Path("own.qrels").write_text("q 0 c 1\n")
    (row,) = evaluate(load_log(log), soft, budgets=[0], qrels="own.qrels").rows
    assert (row.per_query, row.labels) == ({"q": 0.5}, "qrels")


def test_the_judges_own_model_is_no_grader(server, log, capsys):
    assert run(log, "--grader", "openai:m") == 1
    assert "--allow-self-grading" in capsys.readouterr().err
    for same in ("openai:provider/M-2025-04-14", ChatOpenAI(model="m", api_key="x")):
        with pytest.raises(ValueError, match="also the judge"):
            evaluate(load_log(log), "openai:m", grader=same)
    assert not server.requests
    assert run(log, "--grader", "openai:m", "--budget", 0) == 0
    assert run(log, "--grader", "openai:m", "--allow-self-grading", "--limit", 2) == 0
    assert "flattered" in capsys.readouterr().out


@pytest.mark.parametrize("reply", [lambda each: completion(each, "Hmm."), lambda _: error(401)])
def test_a_grader_that_answers_nothing_fails_before_the_judge_is_paid(server, log, capsys, reply):
    server.respond = reply
    assert run(log, *GRADED) == 1
    assert "the grader failed" in capsys.readouterr().err
    assert all(map(is_grading, server.requests))


def test_lost_grades(log):
    def grader(query, text):
        return None if query in lost else true_grade(query, text)

    lost = {"pumps 7"}
    report = evaluate(load_log(log), soft, budgets=[0], grader=grader)
    assert len(report.rows[0].per_query) == 11
    assert "1 of 12 queries" in report.conclusion()
    lost = {f"pumps {at}" for at in range(4, 12)}
    with pytest.raises(JudgeError, match="passages ungraded"):
        evaluate(load_log(log), soft, budgets=[0], grader=grader)
    with pytest.raises(JudgeError, match="a grade of 0, 1, 2 or 3"):
        evaluate(load_log(log), soft, budgets=[0], grader=lambda query, text: 0.5)


def test_an_interrupted_grading_loses_no_answer(server, log):
    arguments = log, *GRADED, "--budget", "0", "--cache", "answers.db"
    server.respond = lambda each: HANG if len(server.requests) > 40 else judge_and_grade(each)
    with subprocess.Popen([sys.executable, "-m", "prp_active", "eval", *arguments]) as process:
        try:
            wait_until(lambda: len(server.requests) > 40 and cached("answers.db") == 40)
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    server.respond = judge_and_grade
    server.requests.clear()
    assert run(*arguments) == 0
    assert len(server.requests) == 120 - 40


def cached(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("SELECT count(*) FROM answers").fetchone()[0]


def test_a_named_function_grader_is_cached(log):
    asked = []
    grader = FunctionJudge(lambda *pair: asked.append(pair) or true_grade(*pair), name="v1")
    for _ in range(2):
        evaluate(load_log(log), soft, budgets=[0], grader=grader, cache="answers.db")
    assert len(asked) == 120


def test_the_grader_is_told_the_criterion(server, log):
    assert run(log, *GRADED, "--criterion", "more recent", "--limit", 1) == 0
    assert {"more recent" in str(each) for each in server.requests if is_grading(each)} == {True}


def test_the_likeliest_digit_is_the_grade(server):
    chances = [("2", -0.6), ("3", -1.0), ("1", -3.0)]
    server.respond = lambda request: completion(request, "3", chances)
    assert Grader("openai:g", FunctionJudge(soft), None).grade([("q", "text")]) == [2]


def test_a_local_grader():
    pairs = [("What does a pump do?", text) for text in ("A pump moves water.", "Cats purr.")]
    grader = Grader(f"hf:{SMALL_T5}", FunctionJudge(soft), None)
    assert {*grader.grade(pairs)} <= {0, 1, 2, 3}
    assert grader.tokens > 200


@pytest.mark.parametrize(
    ("text", "grade"),
    [
        *((f"{grade}", grade) for grade in range(4)),
        ("**2**", 2),
        ("2/3", 2),
        ("3. It answers in full.", 3),
        ("1 - it is about pumps, but 2 of them", 1),
        ("<think>3? Or 0.</think>\n1", 1),
        ('{"grade": 2}', 2),
        ("It names 3 pumps.\n\nGrade: 1", 1),
        ("It names 3 pumps.\n0", 0),
        ("I would grade this passage a 2, as it is partial.", 2),
        ("1. It is on pumps.\n2. It does not say how.", None),
        ("2 or 3", None),
        ("2-3", None),
        ("2.5", None),
        ("10", None),
        ("3/10", None),
        ("4", None),
        ("3 pumps are named.", None),
        ("", None),
    ],
)
def test_a_written_grade(text, grade):
    reading = GRADE.read_text(text)
    assert (reading and reading.order[0]) == grade


@pytest.mark.parametrize(
    ("arguments", "content", "message"),
    [
        ([], "", "--grader openai:MODEL"),
        (["--grader", "gpt-4.1"], "", "unknown grader 'gpt-4.1'"),
        ([*GRADED, "--alternatives", "BAAI/bge"], "", "write hf:BAAI/bge"),
        (["--run", "given"], "", "--finished-run"),
        ([*GRADED, "--grader-budget", 0], "", "1 or more"),
        ([*GRADED, "--finished-run", "given"], "q Q0 x 1 1 t", "for another corpus"),
        ([*GRADED, "--finished-run", "given"], "q Q0 a 1 2 t\nq Q0 x 2 1 t", "no text for it"),
        (["--qrels", "given"], "q 0 x 1", "for other data"),
        ([*GRADED, "--qrels", "given"], "q 0 a 1", "nothing to add"),
        (["--qrels", "given"], "query-id,corpus-id,grade,model-grade\nq,x,1,1", "for other data"),
        (["--qrels", "given"], "query-id,corpus-id,grade,model-grade\nq,a,4,1", "line 2"),
    ],
)
def test_bad_input_costs_no_call(server, capsys, arguments, content, message):
    Path("given").write_text(content)
    found = [{"id": doc, "text": doc} for doc in "ab"]
    assert run(write_log({"id": "q", "query": "q", "passages": found}), *arguments) == 1
    assert message in capsys.readouterr().err
    assert not server.requests
