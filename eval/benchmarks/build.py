"""Builds the benchmark folder from public sources, and checks each first stage's nDCG@10."""

import argparse
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import ir_measures

from eval.benchmarks import (
    beir,
    birco,
    chunking,
    cosqa,
    cranfield,
    dl_recordings,
    financebench,
    llmfao,
    musique,
    scifact,
    trec_dl,
    vicuna80,
    xquad,
)
from eval.benchmarks.layout import Tree, parse_qrels, parse_run, write
from eval.benchmarks.sources import BuildError, Sources
from eval.common import BENCHMARKS


class Part(NamedTuple):
    parent: str
    convert: Callable[[Sources], Tree]
    #: The nDCG@10 that each first-stage run must have.
    ndcg: Mapping[str, float]


def _data(convert: Callable[[Sources], Tree], **ndcg: float) -> Part:
    return Part("data", convert, ndcg)


PARTS = {
    "dl19": _data(
        partial(trec_dl.five_retrievers, year="dl19"),
        bm25=0.5058,
        contriever=0.6202,
        ada2=0.7035,
        tasb=0.7210,
        splade=0.7308,
    ),
    "dl20": _data(
        partial(trec_dl.five_retrievers, year="dl20"),
        bm25=0.4796,
        contriever=0.6342,
        ada2=0.6759,
        tasb=0.6854,
        splade=0.7197,
    ),
    "dl23": _data(trec_dl.dl23, bm25=0.2627),
    "scifact": _data(scifact.convert, bm25=0.6778),
    "nfcorpus": _data(beir.nfcorpus, bm25=0.3199),
    "beir-nfcorpus.zip": _data(beir.nfcorpus_archive),
    "cranfield": _data(cranfield.convert, bm25=0.3574),
    "birco-wtb": _data(partial(birco.convert, task=birco.WHATS_THAT_BOOK), bm25=0.2836),
    "birco-clinical-trial": _data(partial(birco.convert, task=birco.CLINICAL_TRIAL), bm25=0.2439),
    "financebench": _data(financebench.convert, bm25=0.2657),
    "musique-100": _data(musique.convert, bm25=0.5330),
    "cosqa": _data(cosqa.convert, bm25=0.3660),
    "chunking-eval": _data(chunking.convert, bm25=0.8265),
    "dbpedia-40": _data(beir.dbpedia, bm25=0.3503),
    "xquad-zh": _data(partial(xquad.convert, asked_in="zh", written_in="zh"), bm25=0.9680),
    "xquad-de-en": _data(partial(xquad.convert, asked_in="de", written_in="en"), bm25=0.4931),
    "scores": Part("judges", dl_recordings.scores, {}),
    "grades": Part("judges", dl_recordings.grades, {}),
    "runs": Part("judges", dl_recordings.runs, {}),
    "vicuna80": Part("judges", vicuna80.convert, {}),
    "llmfao": Part("judges", llmfao.convert, {}),
}


def check(folder: Path, expected: Mapping[str, float]) -> str:
    """As trec_eval -c measures it: over all judged queries, with ties ordered by document id."""
    figures = []
    for run, ndcg in expected.items():
        qrels = parse_qrels((folder / "qrels" / "test.tsv").read_text("utf-8"))
        hits = parse_run((folder / f"{run}.run").read_text("utf-8"))
        values = ir_measures.iter_calc([ir_measures.nDCG @ 10], qrels, hits)
        found = sum(each.value for each in values) / len(qrels)
        if f"{found:.4f}" != f"{ndcg:.4f}":
            raise BuildError(f"{run}.run has an nDCG@10 of {found:.4f}, not {ndcg:.4f}")
        figures.append(f", {run} {found:.4f}")
    return "".join(figures)


def build(name: str, folder: Path, sources: Sources) -> str:
    """A part appears only once it is whole and checked. One that is there is never replaced."""
    part = PARTS[name]
    target = folder / part.parent / name
    if target.exists():
        return "already there" + check(target, part.ndcg)
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder, prefix=".building-") as scratch:
        staged = Path(scratch, name)
        write(staged, part.convert(sources))
        figures = check(staged, part.ndcg)
        staged.rename(target)
    return "built" + figures


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m eval build", description=__doc__)
    parser.add_argument("sets", nargs="*", metavar="SET", help=f"default: {', '.join(PARTS)}")
    parser.add_argument("--folder", type=Path, default=BENCHMARKS, help="default: %(default)s")
    parser.add_argument(
        "--clones", type=Path, metavar="DIR", help="read the clones DIR/OWNER/NAME, not the network"
    )
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.sets if name not in PARTS]:
        parser.error(f"no set is called {unknown[0]!r}; choose from {', '.join(PARTS)}")
    sources = Sources(options.clones or options.folder / "sources", download=not options.clones)
    failed = []
    for name in options.sets or PARTS:
        try:
            print(f"{name}: {build(name, options.folder, sources)}", flush=True)
        except (BuildError, ImportError, OSError, ValueError) as error:
            print(f"{name}: {error}", file=sys.stderr)
            failed.append(name)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
