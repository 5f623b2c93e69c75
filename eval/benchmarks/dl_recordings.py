"""What other people's models said about DL19 and DL20: logits, grades and finished runs."""

import gzip
from collections.abc import Iterator

import numpy as np
from scipy.special import logit

from eval.benchmarks import pins
from eval.benchmarks.layout import Tree, parse_qrels, parse_run, run_file, table, without_ties
from eval.benchmarks.sources import Repository, Sources
from eval.benchmarks.trec_dl import nist_qrels

YEARS = ("dl19", "dl20")
MODELS = (
    "flan-t5-large",
    "flan-t5-xl",
    "llama3.1-8b",
    "mistral-7b-v0.3",
    "qwen2.5-7b",
    "qwen2.5-72b-awq",
)
# rank_llm kept several runs of each model, told apart by when they ended.
_RANK_LLM = {
    "dl19.rankgpt-3.5": ("gpt-3.5-turbo", "2023-08-04T23:26:51.541203"),
    "dl20.rankgpt-3.5": ("gpt-3.5-turbo", "2023-08-05T22:40:56.974548"),
    "dl19.rankvicuna": ("output_v2_aug_vicuna_7b", "2023-09-12T18:36:14.768731"),
    "dl20.rankvicuna": ("output_v2_aug_vicuna_7b", "2023-09-12T18:45:30.187950"),
}


def _logits(sources: Sources, model: str) -> Iterator[tuple[str, ...]]:
    for year in YEARS:
        anchor, yes = (
            sources.json(pins.GCCP, f"results/trec-dl/{year}/{model}_bm25/{kind}_scores.json")
            for kind in ("gccp", "rg_yn")
        )
        for query, docs in anchor.items():
            for doc in docs:
                logits = logit(np.clip([docs[doc], yes[query][doc]], 1e-9, 1 - 1e-9))
                yield query, doc, *(f"{each:.3f}" for each in logits)


def scores(sources: Sources) -> Tree:
    heading = "query-id corpus-id anchor_logit yes_logit"
    return {f"{model}.tsv": table(heading, _logits(sources, model)) for model in MODELS}


def _grades(sources: Sources, year: str) -> Iterator[tuple[object, ...]]:
    graded, binary = (
        parse_qrels(sources.text(pins.GRADES, f"raw qrels/gpt-4o/{path}"))
        for path in (f"umbrela/umbrela_zeroshot_{year}.clean.json", f"binary/binary_{year}.txt")
    )
    for query, docs in graded.items():
        for doc, grade in docs.items():
            yield query, doc, grade, binary.get(query, {}).get(doc, "")


def grades(sources: Sources) -> Tree:
    heading = "query-id corpus-id umbrela binary"
    return {f"gpt-4o.{year}.tsv": table(heading, _grades(sources, year)) for year in YEARS}


def finished_runs() -> Iterator[tuple[str, Repository, str]]:
    for name, (model, ended) in _RANK_LLM.items():
        path = f"rerank_results/BM25/{model}_4096_100_PromptMode.RANK_GPT_{name[:4]}_{ended}.txt"
        yield name, pins.RANK_LLM, path
    for year, ending in zip(YEARS, ("txt", "dl20.txt"), strict=True):
        for model in ("flan-t5-xl", "flan-t5-xxl"):
            for name, method in (("allpair", "pairwise.allpair"), ("setwise", "setwise.heapsort")):
                path = f"output_files/table1/run.{model}.{method}.{ending}"
                yield f"{year}.{model}-{name}", pins.LLM_RANKERS, path
        for name, model in (("rankgpt-4o", "gpt-4o"), ("rankzephyr", "zephyr")):
            folder = f"saved_pyterrier_runs/{year}/gbm25/bm25>>{model}_lk_16_c_100_topb"
            yield f"{year}.{name}.pisa", pins.LLMGAR, f"{folder}/bm25_{model}.res.gz"
    path = "test_data/trec_dl_2019/run.setwise.heapsort.openai_4o_mini.n3.txt"
    yield "dl19.gpt-4o-mini-setwise-heapsort", pins.BATCHRANKER, path
    yield "dl19.rankmistral100", pins.FULLRANK, "runs/dl19/RankMistral100_top100_passnum=1.txt"


def runs(sources: Sources) -> Tree:
    judged = {year: nist_qrels(sources, year) for year in YEARS}
    files = {}
    for name, repository, path in finished_runs():
        content = sources.read(repository, path)
        run = parse_run((gzip.decompress(content) if path.endswith(".gz") else content).decode())
        year, _, tag = name.partition(".")
        kept = {query: hits for query, hits in run.items() if query in judged[year]}
        files[f"{name}.run"] = run_file(without_ties(kept), tag)
    return files
