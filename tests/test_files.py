from pathlib import Path

import pytest

from prp_active import files
from prp_active.files import Passage

QRELS = {"1": {"d7": 2, "8": 0}}


def saved(text, name="file.txt", encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return Path(name)


@pytest.mark.parametrize(
    "text",
    [
        "1\td7\t2\n1\t8\t0",
        "\ufeffquery-id\tcorpus-id\tscore\r\n\r\n1\td7\t2\r\n1\t8\t0\r\n",
        "1 0 d7 2\n1  Q0\t8 0\n",
        "Query ID\tDoc ID\tRelevance\n1\td7\t2.0\n1\t8\t0\n\t\t\n",
        'My labels\n\n"qid";"docid";"rel"\n"1";"d7";2\n;;\n1;8;0\n',
        "score,corpus_id,query_id\n2,d7,1\n0, 8, 1\n",
        "# graded\n1 d7 2\n1 d7 2\n1 8 0\n",
    ],
)
def test_qrels(text):
    assert files.read_qrels(saved(text)) == QRELS


@pytest.mark.parametrize(
    "text",
    [
        "1 Q0 b 1 9.5 x\n1 Q0 a 2 3 x\n",
        "\ufeffqid Q0 docno rank score tag\r\n1\tQ0\ta\t2\t3\tx\r\n\r\n1\tQ0\tb\t1\t9.5\tx\r\n",
    ],
)
def test_runs(text):
    assert list(files.read_run(saved(text))["1"].items()) == [("b", 9.5), ("a", 3.0)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.jsonl", '\ufeff{"_id": 7, "title": "T", "text": "a b"}\r\n\r\n'),
        ("c.jsonl", '{"ID": "7", "Contents": "T a b"}'),
        ("c.tsv", "id\ttext\n7\tT a b\n"),
        ("c.tsv", "7 T a b"),
        ("c.tsv", 'My corpus\ntext\tnote\tID\ttitle\n"a b"\tchecked\t7.0\tT\n'),
        ("c.tsv", 'id;text\n7;"T a b"\n;\n'),
    ],
)
def test_texts(name, text):
    assert dict(files.read_texts(saved(text, name))) == {"7": "T a b"}


def test_passages():
    assert files.read_passages(saved("\ufeffone\r\n\r\n{two}\u2028b\r\n")) == [
        Passage("one"),
        Passage("{two}\u2028b"),
    ]
    assert files.read_passages(saved('{"id": 0, "text": "a", "score": 2}')) == [
        Passage("a", "0", 2)
    ]


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (files.read_qrels, "1 d7 2\n\n1 d8 high", "line 3: expected a number"),
        (files.read_qrels, "1 d7 0.5", "line 1: .*whole-number"),
        (files.read_qrels, "1 0 d7 2\n1 0 2", "line 2: .*3 columns"),
        (files.read_qrels, "1 d7 2\n1 d7 1", "line 2: .*twice"),
        (lambda path: dict(files.read_texts(path)), "1\ta\n2\tb\tc", "line 2: expected 2 columns"),
        (files.read_run, "1 Q0 a 1 nan x", "line 1: expected a number"),
        (files.read_run, "1 Q0 a 1 9,5 x", "line 1: expected a number"),
        (files.read_passages, '{"text": "a"}\n{"text": ', "line 2: not JSON"),
        (files.read_passages, '{"body": "a"}', 'line 1: .*"text"'),
    ],
)
def test_errors_name_file_line_and_cause(read, text, message):
    with pytest.raises(ValueError, match=f"file.txt, {message}"):
        read(saved(text))


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_other_encodings_are_refused(encoding):
    with pytest.raises(ValueError, match="line 1: this is not UTF-8"):
        files.read_passages(saved("café", encoding=encoding))
