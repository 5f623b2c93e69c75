import json
import math
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub.constants import HF_HOME
from support import ROOT, SMALL_T5, passages

from prp_active import Reranker


def run(script, *arguments, **environment):
    command = [sys.executable, ROOT / "integrations" / script, *arguments]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | environment, timeout=400
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.mark.parametrize("script", ["llama_index_engine.py", "langchain_retriever.py"])
def test_framework_examples_find_the_answers(script):
    lines = run(script)
    assert len(lines) == 3
    assert all("dense" in line and "fog" not in line for line in lines)


def test_best_answers(server):
    lines = run("best_answers.py", "openai:m")
    assert len(lines) == 5
    assert "less dense" in lines[0]
    assert "the better answer" in server.requests[0]["messages"][0]["content"]


def test_best_answers_corrects_a_judge_that_likes_short_ones(server, monkeypatch):
    right = "dense|Earth|oxygen|Yeast|Moon|chlorophyll|Lightning|cool|evaporates"
    monkeypatch.setattr(
        "eval.mock_server.worth",
        lambda text: 3 * bool(re.search(right, text)) - 4 * math.log(len(text)),
    )
    # The five right answers are the longest. Without the profile, none of them is returned.
    assert sum("less dense" in line for line in run("best_answers.py", "openai:m")) >= 4


def test_ray_gives_the_same_result_as_one_process():
    jobs = [{"id": n, "query": f"pumps {n}", "texts": passages(6, n)} for n in range(18)]
    jobs[3]["scores"] = [1, 9, 2, 8, 3, 7]
    Path("in.jsonl").write_text(
        "".join(json.dumps(job) + "\r\n\r\n" for job in jobs), encoding="utf-8-sig"
    )
    options = "--judge", f"hf:{SMALL_T5}", "--budget", "6", "--workers", "2", "--cpus", "0.4"
    # Keeps Ray on loopback. Without this file it asks cloud metadata services where it runs.
    Path("ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    local = {
        "HOME": str(Path.cwd()),
        "HF_HOME": HF_HOME,
        "http_proxy": "http://127.0.0.1:9",
        "no_proxy": "127.0.0.1,localhost",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
    }
    run("ray_batch.py", str(Path("in.jsonl").resolve()), "out.jsonl", *options, **local)
    found = {
        row["id"]: row["order"]
        for row in map(json.loads, Path("out.jsonl").read_text().splitlines())
    }
    reranker = Reranker(f"hf:{SMALL_T5}", budget=6)
    assert found == {
        job["id"]: reranker.rerank(job["query"], job["texts"], job.get("scores")).order
        for job in jobs
    }
