import csv
import gzip
import math
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prp_active import files
from prp_active.calibration.labels import LabelledPair, read_pairs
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
        "\tqid\tquery\tdocid\tnote\trel\n0\t1\tpumps\td7\t\t2\n1\t1\tpumps\t8\tno\t0\n",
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


@pytest.mark.parametrize("score", ["NaN", "-Infinity", '""', "null"])
def test_a_score_that_is_no_number_is_absent(score):
    as_json, as_table = f'{{"text": "a", "score": {score}}}', f"text,score\na,{score}"
    for text in (as_json, as_table.replace("null", "")):
        assert files.read_passages(saved(text)) == [Passage("a")]


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (files.read_qrels, "1 d7 2\n\n1 d8 high", "line 3: expected a number"),
        (files.read_qrels, "q1 d7 high\nq1 d8 1", "line 1: expected a number"),
        (files.read_qrels, "q d7 1\nq d8 high\nq d9 1", "line 2: expected a number"),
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


def test_a_broken_gzip_file_is_named():
    for content in (gzip.compress(b"1 d7 1\n" * 99)[:-12], b"1 d7 1\n"):
        Path("run.gz").write_bytes(content)
        with pytest.raises(ValueError, match=r"run\.gz is not a whole gzip file"):
            files.read_run(Path("run.gz"))


@pytest.mark.parametrize("doc", ["<dbpedia:A,_B,_C>", "a;b;c;d", "x|y|1", "a,b,3"])
@pytest.mark.parametrize("row", ["q\t{}\t2", "q 0 {} 2", 'q,"{}",2', 'qid;docid;rel\nq;"{}";2'])
def test_an_id_may_hold_any_other_separator(doc, row):
    assert files.read_qrels(saved(row.format(doc))) == {"q": {doc: 2}}


def test_an_id_between_tabs_may_hold_spaces():
    assert files.read_qrels(saved("q\tannual report.pdf\t1")) == {"q": {"annual report.pdf": 1}}


BY_RANK = [-math.log(place) for place in (2, 3, 4)]


@pytest.mark.parametrize(
    ("text", "scores"),
    [
        ("1 Q0 c 1 0.1 x\n1 Q0 a 2 0.2 x\n1 Q0 b 3 0.7 x", [-0.1, -0.2, -0.7]),
        ("1 Q0 b 3 5 x\n1 Q0 a 2 5 x\n1 Q0 c 1 5 x", [5, 5, 5]),
        ("1 Q0 b 0 1 x\n1 Q0 a 0 2 x\n1 Q0 c 0 3 x", [3, 2, 1]),
        ("1;Q0;a;2;2,5;x\n1;Q0;c;1;3,5;x\n1;Q0;b;3;1;x", [3.5, 2.5, 1]),
        ("1\ta\t2\n1\tc\t1\n1\tb\t3", BY_RANK),
        ("1 c 0\n1 a 1\n1 b 2", BY_RANK),
        ("1 a 2.5\n1 c 3\n1 b 1", [3, 2.5, 1]),
        ("1\tc\t1\t9\n1\ta\t2\t8\n1\tb\t3\t7", [9, 8, 7]),
        ("qid docid score\n1 c 3\n1 a 2\n1 b 1", [3, 2, 1]),
        ("Rank,Doc ID,Query ID\n3,b,1\n1,c,1\n2,a,1", BY_RANK),
        ("qid,docid,distance\n1,b,3\n1,c,1\n1,a,2", [-1, -2, -3]),
    ],
)
def test_the_rank_decides_and_scores_never_rise(text, scores, caplog):
    assert [*files.read_run(saved(text))["1"].items()] == [*zip("cab", scores, strict=True)]
    assert not caplog.messages


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("1 Q0 c 1 2 x\n1 Q0 a 2 9 x\n1 Q0 b 3 1 x", "ranks and scores disagree"),
        ("Run of 3 May\n\n1 c 1\n1 a 2\n1 b 3", "line 1: .*skipped as a title"),
        ("1 b 3\n1 a 2\n1 c 1", "read as ranks"),
    ],
)
def test_a_doubtful_run_goes_by_rank_and_says_so(text, warning, caplog):
    assert files.read_run(saved(text))["1"] == dict(zip("cab", BY_RANK, strict=True))
    assert re.search(warning, caplog.text)


@pytest.mark.parametrize("text", ["1 a 90\n1 b 70", "1 a 1\n1 b 1\n1 c 0"])
def test_three_columns_that_could_be_either_need_a_header(text):
    with pytest.raises(ValueError, match='add the header "qid docid rank"'):
        files.read_run(saved(text))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.jsonl", '{"query": "q", "qid": 1, "document": "a, b"}'),
        ("p.jsonl", '{"page_content": "a, b", "metadata": {}}'),
        ("p.json", '[\n  {\n    "text": "a, b"\n  }\n]'),
        ("piped", '["a, b"]'),
        ("p.csv", 'Text\n"a, b"\n'),
        ("p.CSV", 'Found today,,\n,,\nQuery,Source file,Document\nq,x.pdf,"a, b"\n,,\n'),
        ("p.csv", "sep=;\nid;text;score\n;a, b;\n"),
        ("piped", 'source,text\nx.pdf,"a, b"\n'),
        ("p.tsv", "\ttext\n0\ta, b\n"),
    ],
)
def test_only_the_passage_is_ranked(name, text):
    assert files.read_passages(saved(text, name)) == [Passage("a, b")]


@pytest.mark.parametrize("line", ["text", "Images, text, and sound", "Text search", "[1] A book"])
def test_prose_is_not_taken_for_a_header(line):
    assert files.read_passages(saved(f"{line}\nb")) == [Passage(line), Passage("b")]


@pytest.mark.parametrize(("name", "text"), [("p.csv", "sku,blurb\n1,a"), ("p.tsv", "sku\tblurb")])
def test_a_table_without_a_text_column_is_refused(name, text):
    with pytest.raises(ValueError, match=r'line 1: .*header names "text"'):
        files.read_passages(saved(text, name))


def test_a_total_is_no_passage(caplog):
    assert files.read_passages(saved("id,text,score\n1,a,2\nTotal,,2")) == [Passage("a", "1", 2)]
    assert "line 3: no text" in caplog.text


def test_a_quote_left_open_loses_no_row():
    with pytest.raises(ValueError, match="line 2: a cell opens a quote"):
        files.read_passages(saved('id,text\n1,"a\n2,b\n', "p.csv"))
    assert files.read_passages(saved('1\t"a\n2\tb"\n', "p.tsv")) == [
        Passage('"a', "1"),
        Passage('b"', "2"),
    ]


CELLS = st.text('ab,;|"\n é', max_size=12).map(lambda text: f"x{text}y")


@given(st.lists(CELLS, min_size=1, max_size=4), st.sampled_from(",;\t|"), st.booleans())
def test_what_a_csv_writer_wrote_is_read_back(texts, separator, is_text_first):
    rows = [("id", "text"), *enumerate(texts)]
    with open("p.csv", "w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, delimiter=separator).writerows(
            row[::-1] if is_text_first else row for row in rows
        )
    assert [text for _, text in files.read_texts(Path("p.csv"))] == texts


def test_a_cell_may_be_a_whole_chapter():
    assert files.read_passages(saved("text\n" + "a" * 200_000, "p.csv"))[0].text == "a" * 200_000


def test_queries_and_documents_are_not_taken_for_each_other():
    both = saved('{"qid": 1, "docid": 7, "query": "q", "document": "d"}')
    assert files.read_queries(both) == {"1": "q"}
    assert dict(files.read_texts(both)) == {"7": "d"}


def test_an_id_has_one_text():
    assert [*files.read_texts(saved("1\ta\n1\ta"))] == [("1", "a")]
    with pytest.raises(ValueError, match="line 2: the id 1 stands on an earlier line"):
        [*files.read_texts(saved("1\ta\n1\tb"))]


@pytest.mark.parametrize(
    "text",
    ['{"prompt": "q", "chosen": "a", "rejected": "b"}', "My pairs\nWorse;Better;Query\nb;a;q\n;;"],
)
def test_labelled_pairs(text):
    assert read_pairs(saved(text)) == [LabelledPair("q", "a", "b")]
