import json

import pytest
from hypothesis import settings
from support import passages

from eval.common import BENCHMARKS
from eval.mock_server import MockServer

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    """No test reaches a real provider or the user's answer cache."""
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9/v1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for tracing in ("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(tracing, "false")
    monkeypatch.delenv("GOOGLE_GENAI_USE_VERTEXAI", raising=False)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("PRP_ACTIVE_API_KEY", raising=False)
    monkeypatch.setattr("prp_active.cli.commands.default_cache_path", lambda: tmp_path / "cache.db")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def server():
    with MockServer() as mock, mock.as_default():
        yield mock


@pytest.fixture
def benchmarks():
    if not (BENCHMARKS / "data").is_dir():
        pytest.skip(f"the benchmark data is not at {BENCHMARKS}")
    return BENCHMARKS


@pytest.fixture
def folder(tmp_path):
    """A BEIR-layout set of 12 queries, whose relevant passages are those of most worth."""
    root = tmp_path / "pumps"
    (root / "qrels").mkdir(parents=True)
    corpus, queries, qrels, run = [], [], ["query-id\tcorpus-id\tscore"], []
    for query in range(12):
        queries.append(json.dumps({"_id": str(query), "text": f"pumps {query}"}))
        for rank, text in enumerate(passages(12, seed=query), 1):
            doc, grade = 100 * query + rank, max(0, int(text.split("=")[1]) - 8)
            corpus.append(json.dumps({"_id": str(doc), "title": "", "text": text}))
            qrels.append(f"{query}\t{doc}\t{grade}")
            run.append(f"{query} Q0 {doc} {rank} {20 - rank}.5 first")
    names = "corpus.jsonl", "queries.jsonl", "qrels/test.tsv", "first.run"
    for name, lines in zip(names, (corpus, queries, qrels, run), strict=True):
        (root / name).write_text("\n".join(lines) + "\n")
    return root
