"""Queries and their passages, from a log or a retriever."""

from pathlib import Path

import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.vectorstores import InMemoryVectorStore
from llama_index.core import Document, MockEmbedding, VectorStoreIndex
from support import passages, soft
from test_grading import GRADED, run, true_grade, write_log

from prp_active.evaluation import evaluate, from_retriever, load_log


def llama_index_retriever(texts):
    documents = [Document(text=text) for text in texts]
    index = VectorStoreIndex.from_documents(documents, embed_model=MockEmbedding(4))
    return index.as_retriever(similarity_top_k=12)


def langchain_retriever(texts):
    store = InMemoryVectorStore.from_texts(texts, DeterministicFakeEmbedding(size=8))
    return store.as_retriever(search_kwargs={"k": 12})


@pytest.mark.parametrize("build", [llama_index_retriever, langchain_retriever])
def test_a_frameworks_retriever(build):
    queries = [f"pumps {at}" for at in range(10)]
    data = from_retriever(build(passages(12)), queries * 2)
    report = evaluate(data, soft, budgets=[60], grader=true_grade)
    assert report.rows[0].value.mean < 0.9
    assert report.rows[1].per_query == {topic.id: pytest.approx(1) for topic in data.topics}
    report.save("out")
    (sheet,) = Path("out").glob("*qrels.csv")
    rebuilt = from_retriever(build(passages(12)), queries)
    assert evaluate(rebuilt, soft, budgets=[0], qrels=sheet).sheets.keys() == report.sheets.keys()
    with pytest.raises(ValueError, match="no query with passages"):
        from_retriever(build([]), queries)


def test_logs_as_other_tools_write_them():
    chunks = [{"id": "a.pdf", "page_content": text, "score": 1} for text in ("x", "y", "x")]
    data = load_log(
        write_log(
            {"user_input": "one", "retrieved_contexts": ["x", "y"], "response": "z"},
            {"qid": 2.0, "Question": "two", "documents": chunks},
            {"query": "one", "passages": ["logged again"]},
            {"query": "three", "passages": []},
        )
    )
    assert [topic.texts for topic in data.topics] == [["x", "y"], ["x", "y"], []]
    assert (data.topics[1].id, data.topics[1].scores) == ("2", [1, 1])
    rows = evaluate(data, soft, grader=lambda query, text: 3).rows
    assert [*rows[1].per_query.values()] == [1, 1, 0]


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([], "no query with passages"),
        ([{"query": "q", "passages": []}], "no query with passages"),
        ([{"query": "q", "answer": "a"}], 'line 1: expected a list of "passages"'),
        ([{"query": "q", "passages": "one text"}], 'line 1: expected a list of "passages"'),
        ([{"query": " ", "passages": ["a"]}], 'line 1: expected a "query"'),
        ([{"query": "q", "passages": [7]}], "line 1: expected each passage"),
        ([{"query": "q", "passages": [{"id": "a"}]}], 'line 1: expected a "text"'),
        ([{"id": 1, "query": q, "passages": ["a"]} for q in "qr"], "line 2: the id 1"),
    ],
)
def test_a_bad_log(capsys, records, message):
    assert run(write_log(*records), *GRADED) == 1
    assert message in capsys.readouterr().err
