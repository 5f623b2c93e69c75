"""The benchmark builder, on tiny repositories made here. No test reaches the network."""

import gzip
import hashlib
import io
import json
import pickle
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pymupdf
import pytest
from support import ROOT

from eval.benchmarks import (
    birco,
    bm25,
    build,
    chunking,
    dl_recordings,
    pins,
    trec_dl,
    vicuna80,
    xquad,
)
from eval.benchmarks.layout import Document, json_lines, parse_run, without_ties, write
from eval.benchmarks.sources import Archive, BuildError, Repository, Sources
from prp_active.evaluation.data import load_dataset

CRANFIELD = {
    "cran.all.1400.xml": "<doc><docno>1</docno><title>wing\nlift .</title>"
    "<text>wing lift . in a slipstream</text></doc>"
    "<doc><docno>2</docno><title>heat</title><text>heat in slabs</text></doc>",
    "cran.qry.xml": "<xml><top><num>4</num><title>heated\nslabs</title></top></xml>",
    "cranqrel.trec.txt": "1 0 2 1\n",
}


def git(folder, *arguments):
    author = ["-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", "-C", folder, *author, *arguments], text=True).strip()


def commit(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write(folder / name, content if isinstance(content, str | bytes) else json.dumps(content))
    git(folder, "init", "--quiet")
    git(folder, "add", "--force", ".")
    git(folder, "commit", "--quiet", "--message=data")
    return git(folder, "rev-parse", "HEAD")


def zipped(files):
    with ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


@pytest.fixture
def sources():
    return Sources(Path("clones"), download=False)


@pytest.fixture
def pin(monkeypatch):
    """Puts files in a pinned repository's place. What is not text is saved as JSON."""

    def pinned(key, files):
        name = getattr(pins, key).name
        monkeypatch.setattr(pins, key, Repository(name, commit(Path("clones", name), files)))

    return pinned


def converted(name, sources):
    """The set as the product reads it: each query with its candidates' texts, and the qrels."""
    write(Path(name), build.PARTS[name].convert(sources))
    data = load_dataset(name, f"{name}/bm25.run")
    return {topic.query: topic.texts for topic in data.topics}, data.qrels


def test_cranfield_numbers_queries_by_place_and_has_each_title_once(pin, sources):
    pin("CRANFIELD", CRANFIELD)
    assert converted("cranfield", sources) == ({"heated slabs": ["heat in slabs"]}, {"1": {"2": 1}})


def test_scifact_joins_the_sentences_of_a_printed_array(pin, sources):
    papers = """doc_id,title,abstract\n7,Mice,"['Mice run.'\n ""It's fast.""]"\n"""
    claims = "id,claim\n1,mice run\n1,mice run\n"
    archive = zipped({"corpus_train.csv": papers, "claims_validation.csv": claims})
    pin("SCIFACT", {"data/scifact.zip": archive})
    pin("ANSERINI", {"qrels/qrels.beir-v1.0.0-scifact.test.txt": "1 0 7 1\n"})
    assert converted("scifact", sources)[0] == {"mice run": ["Mice Mice run. It's fast."]}


def test_beir_keeps_only_the_test_queries(pin, sources):
    files = {
        "corpus.jsonl": json_lines([{"_id": "a", "title": "Oslo", "text": "a city"}]),
        "queries.jsonl": json_lines([{"_id": "1", "text": "city"}, {"_id": "2", "text": "town"}]),
        "qrels/test.tsv": "query-id\tcorpus-id\tscore\n1\ta\t2\n",
    }
    pin("DBPEDIA", {f"datasets/dbpedia/{name}": text for name, text in files.items()})
    assert converted("dbpedia-40", sources) == ({"city": ["Oslo a city"]}, {"1": {"a": 2}})
    assert "town" not in Path("dbpedia-40/queries.jsonl").read_text()


def test_trec_dl_pools_the_passages_of_every_retriever(pin, sources):
    def found(doc):
        return [{"query": "ice", "hits": [{"qid": 5, "docid": doc, "score": 2, "content": doc}]}]

    tourrank = {"bm25_dl19_top100": "b", "dl19_top100_contriever": "c"}
    pin("TOURRANK", {f"data/{k}.jsonl": json_lines(found(doc)) for k, doc in tourrank.items()})
    path = "retrieve_results/{}/retrieve_results_dl19.json"
    pin("RANK_LLM", {path.format(v): found(k) for k, v in trec_dl.RANK_LLM_RETRIEVERS.items()})
    pin("ANSERINI", {"qrels/qrels.dl19-passage.txt": "5 Q0 b 3\n5 Q0 tasb 1\n"})
    assert converted("dl19", sources) == ({"ice": ["b"]}, {"5": {"b": 3, "tasb": 1}})
    assert load_dataset("dl19", "dl19/tasb.run").topics[0].texts == ["tasb"]


def test_cosqa_matches_the_words_inside_identifiers(pin, sources):
    code = {"def other(): pass": 0, "def readFile(): pass": 1, "def read_line(): pass": 2}
    rows = [{"idx": "q", "doc": "read file", "retrieval_idx": 1}]
    files = {"code_idx_map.txt": code, "cosqa-retrieval-test-500.json": rows}
    pin("COSQA", {f"data/search/{name}": content for name, content in files.items()})
    lists, qrels = converted("cosqa", sources)
    assert [code[text] for text in lists["read file"]] == [1, 2, 0]
    assert qrels == {"q": {"c1": 1}}


def test_musique_tells_apart_paragraphs_with_one_title(pin, sources):
    texts = ["a river", "a town"]
    paragraphs = [
        {"title": "Avon", "paragraph_text": text, "is_supporting": "town" in text} for text in texts
    ]
    files = {
        "data/musique_train_corpus.json": [{"title": "Avon", "text": text} for text in texts],
        "data/musique_train.json": [{"id": "q", "question": "Avon?", "paragraphs": paragraphs}],
    }
    pin("HIPPORAG", files)
    assert converted("musique-100", sources)[1] == {"q": {"d1": 1}}


def test_xquad_asks_in_one_language_about_another(pin, sources, monkeypatch):
    def article(context, question):
        paragraph = {"context": context, "qas": [{"id": "q", "question": question}]}
        return {"data": [{"paragraphs": [paragraph]}]}

    monkeypatch.setattr(xquad, "QUESTIONS", 1)
    english, german = article("\ufeffIce floats.", "What?"), article("Eis schwimmt.", "Was?")
    pin("XQUAD", {"xquad.en.json": english, "xquad.de.json": german})
    assert converted("xquad-de-en", sources) == ({"Was?": ["Ice floats."]}, {"q": {"p0": 1}})


def test_financebench_ranks_the_pages_of_the_questions_own_filing(pin, sources):
    def pdf(*pages):
        with pymupdf.open() as document:
            for text in pages:
                document.new_page().insert_text((50, 50), text)
            return document.tobytes()

    def question(filing, page):
        row = {"financebench_id": filing, "doc_name": filing, "question": f"{filing} revenue?"}
        return row | {"evidence": [{"evidence_page_num": page}]}

    rows = [question("A", 1), question("B", 0), question("AES_2022_10K", 0)]
    files = {
        "data/financebench_open_source.jsonl": json_lines(rows),
        "pdfs/A.pdf": pdf("Cover", "Revenue   rose by a tenth."),
        "pdfs/B.pdf": pdf("Revenue fell by a fifth."),
    }
    pin("FINANCEBENCH", files)
    assert converted("financebench", sources) == (
        {"A revenue?": ["Revenue rose by a tenth."], "B revenue?": ["Revenue fell by a fifth."]},
        {"A": {"A-p1": 1}, "B": {"B-p0": 1}},
    )


def test_a_chunk_is_relevant_if_it_holds_half_of_an_excerpt(pin, sources):
    excerpt = '"[{""start_index"": 1490, ""end_index"": 1600}]"'
    files = {
        "questions_df.csv": f"question,references,corpus_id\nhail?,{excerpt},sky\n",
        "corpora/sky.md": "rain " * 300 + "\n\n" + "hail " * 300,
    }
    pin("CHUNKING", {f"{chunking.FOLDER}/{name}": text for name, text in files.items()})
    lists, qrels = converted("chunking-eval", sources)
    assert [{*text.split()} for text in lists["hail?"]] == [{"hail"}, {"rain"}]
    assert qrels == {"sky-q0": {"sky-1": 1}}


@pytest.mark.parametrize(
    ("text", "lengths"),
    [
        ("a" * 4500, [2000, 2000, 500]),
        ("a" * 1500 + ". " + "b " * 400, [1501, 801]),
        ("a " * 999 + "aa. end", [2001, 4]),
    ],
    ids=["no break", "a full stop before a space", "a full stop at the limit"],
)
def test_chunks_end_at_the_best_break(text, lengths):
    assert [len(span) for span in chunking.spans(text)] == lengths


def test_birco_keeps_each_pool_with_the_authors_task_and_rankings(pin, sources):
    split = {
        "corpus": {"a": "asthma trial", "b": "diet trial", "c": "asthma, in no pool"},
        "query": {"q": "asthma"},
        "qrel": {"q": {"b": 0, "a": 2}},
    }
    files = {
        f"evaluation/ranks/clinical-trial/{name}.pickle": pickle.dumps({"q": ["b", "a"]})
        for name in birco.CLINICAL_TRIAL.rankings.values()
    }
    files["datasets/clinical-trial/test_set.pickle"] = pickle.dumps(split)
    pin("BIRCO", files | {"README.md": "### Clinical-Trial:\n\nFind a trial.\n\n### Other:\n"})
    lists, _ = converted(name := "birco-clinical-trial", sources)
    assert lists == {"asthma": ["asthma trial", "diet trial"]}
    assert Path(name, "instruction.txt").read_text() == "Find a trial.\n"
    assert load_dataset(name, f"{name}/reranked/monot5.run").topics[0].doc_ids == ["b", "a"]


def test_a_pickle_may_hold_only_data(pin, sources):
    pin("BIRCO", {"datasets/wtb/test_set.pickle": pickle.dumps(print)})
    with pytest.raises(BuildError, match=r"asks for builtins\.print"):
        birco.convert(sources, birco.WHATS_THAT_BOOK)


def test_recorded_probabilities_become_finite_logits(pin, sources, monkeypatch):
    monkeypatch.setattr(dl_recordings, "MODELS", ["m"])
    monkeypatch.setattr(dl_recordings, "YEARS", ["dl19"])
    path = "results/trec-dl/dl19/m_bm25/{}_scores.json"
    pin("GCCP", {path.format("gccp"): {"5": {"a": 0.5}}, path.format("rg_yn"): {"5": {"a": 1}}})
    assert dl_recordings.scores(sources)["m.tsv"].splitlines()[1:] == ["5\ta\t0.000\t20.723"]


def test_finished_runs_lose_their_ties_and_unjudged_queries(pin, sources, monkeypatch):
    pin("ANSERINI", {f"qrels/qrels.{year}-passage.txt": "5 0 a 1\n" for year in ("dl19", "dl20")})
    pin("LLMGAR", {"r.gz": gzip.compress(b"5 Q0 a 0 1 x\n5 Q0 b 1 1 x\n6 Q0 a 0 1 x\n")})
    monkeypatch.setattr(dl_recordings, "finished_runs", lambda: [("dl19.m", pins.LLMGAR, "r.gz")])
    assert dl_recordings.runs(sources) == {"dl19.m.run": "5 Q0 a 1 1.0000 m\n5 Q0 b 2 0.9999 m\n"}


def test_vicuna80_takes_the_order_shown_from_the_files_name(pin, sources):
    text = json_lines([{"question_id": 1, "text": "t"}])
    files = {"prompts/vicuna_questions.jsonl": text}
    files |= {f"generations/answer_{model}.jsonl": text for model in vicuna80.MODELS}
    files |= {f"ratings-{judge}/notes.txt": "" for judge in vicuna80.JUDGES}
    name = "ratings-human/answer_vicuna-13b-vs-answer_gpt4-human.jsonl"
    files[name] = json_lines([{"question_id": 1, "score": 2}])
    pin("PRD", {f"data/vicuna80/{name}": text for name, text in files.items()})
    verdicts = vicuna80.convert(sources)["verdicts.tsv"]
    assert verdicts.splitlines()[1:] == ["human\t1\tvicuna-13b\tgpt4\t2"]


def test_the_sources_order_does_not_break_ties():
    corpus = {f"d{at:02}": Document("same words") for at in range(20)}
    order = [*parse_run(bm25.candidate_set(corpus, {"q": "words"}, {})["bm25.run"])["q"]]
    assert order != sorted(order) == [*corpus]


def test_ties_are_broken_in_the_order_given():
    run = {"q": {"a": 1.0, "b": 1.0, "c": 0.99994, "d": 0.5}}
    assert without_ties(run) == {"q": {"a": 1.0, "b": 0.9999, "c": 0.9998, "d": 0.5}}


def test_a_download_reads_the_pinned_commit_and_not_the_newest(tmp_path, monkeypatch):
    origin = tmp_path / "origin"
    repository = Repository("owner/name", commit(origin, {"data/file": "pinned"}))
    commit(origin, {"data/file": "newer"})
    git(origin, "config", "uploadpack.allowFilter", "true")
    git(origin, "config", "uploadpack.allowAnySHA1InWant", "true")
    monkeypatch.setattr(Repository, "url", origin.as_uri())
    for _ in ("at first", "with the clone already there"):
        assert Sources(Path("kept"), download=True).text(repository, "data/file") == "pinned"


def test_an_archive_is_kept_only_if_it_has_the_pinned_checksum(tmp_path):
    (origin := tmp_path / "set.zip").write_bytes(b"changed")
    archive = Archive(origin.as_uri(), hashlib.sha256(b"pinned").hexdigest())
    with pytest.raises(BuildError, match="does not have the pinned SHA-256"):
        Sources(Path("kept"), download=True).archive(archive)
    origin.write_bytes(b"pinned")
    assert Sources(Path("kept"), download=True).archive(archive) == b"pinned"
    origin.unlink()
    assert Sources(Path("kept"), download=False).archive(archive) == b"pinned"


def test_a_set_with_another_ndcg_is_not_kept(pin, capsys):
    pin("CRANFIELD", CRANFIELD)
    with pytest.raises(SystemExit, match="failed: cranfield"):
        build.main(["cranfield", "--clones", "clones", "--folder", "out"])
    assert "bm25.run has an nDCG@10 of 1.0000, not 0.3574" in capsys.readouterr().err
    assert [*Path("out").rglob("*")] == [Path("out/data")]


def test_a_missing_source_stops_no_other_set_and_none_is_built_twice(pin, capsys, monkeypatch):
    pin("CRANFIELD", CRANFIELD)
    part = build.PARTS["cranfield"]._replace(ndcg={"bm25": 1.0})
    monkeypatch.setitem(build.PARTS, "cranfield", part)
    for outcome in ("built", "already there"):
        with pytest.raises(SystemExit, match=r"failed: cosqa$"):
            build.main(["cosqa", "cranfield", "--clones", "clones", "--folder", "out"])
        printed = capsys.readouterr()
        assert printed.out == f"cranfield: {outcome}, bm25 1.0000\n"
        assert "cannot read Jun-jie-Huang/CoCLR" in printed.err


def test_the_command_refuses_an_unknown_set(tmp_path):
    command = [sys.executable, "-m", "eval", "build", "dl99", "--clones", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 2
    assert "no set is called 'dl99'; choose from dl19" in done.stderr
