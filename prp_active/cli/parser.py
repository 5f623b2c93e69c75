"""The command line's arguments."""

import json
from argparse import ArgumentParser, ArgumentTypeError
from contextlib import suppress
from pathlib import Path
from typing import Any

DEFAULT_JUDGE = "hf:google/flan-t5-large"
DEFAULT_SCORER = "hf:cross-encoder/ms-marco-MiniLM-L6-v2"
_STRATEGY = "bias-aware (default), listwise, hybrid, ...; with options as in pac:m=4,direction=both"
_BUDGET = "most calls a query; 0 needs no judge (default: from the list's length and --top-n)"
_PRIOR = (
    "first-stage, bm25 for an unordered list, none, or hf:NAME for a cross-encoder (default: "
    f"first-stage; for rerank and serve with the default judge, {DEFAULT_SCORER})"
)
_DATASET = (
    'a JSON Lines log of {"query", "passages"}, a BEIR-layout folder, an ir_datasets id, or dl19'
)
_ALTERNATIVES = (
    "also run a cross-encoder, a pointwise judge and a sliding window; "
    "or just those named, each hf:NAME or a strategy"
)
_CRITERION = (
    'a phrase that completes "Which passage is ...?", as in "more recent", '
    "or a paragraph that describes the task"
)


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="prp-active",
        description="Rerank passages with few pairwise LLM calls.",
        suggest_on_error=True,
    )
    commands = parser.add_subparsers(dest="command", required=True)
    for name, purpose, add_arguments in (
        ("rerank", "rerank a file of passages for one query", _rerank),
        ("eval", "find out which reranker pays, on a log of queries or a data set", _eval),
        ("calibrate", "measure a judge against labels, and write its profile", _calibrate),
        ("serve", "serve a Cohere-style rerank endpoint", _serve),
    ):
        command = commands.add_parser(name, help=purpose, description=purpose.capitalize() + ".")
        add_arguments(command)
        _judge(command, caches_by_default=name in ("eval", "calibrate"))
    return parser


def _judge(parser: ArgumentParser, caches_by_default: bool) -> None:
    add = parser.add_argument_group("judge").add_argument
    add("--judge", default=DEFAULT_JUDGE, help="hf:MODEL or openai:MODEL (default: %(default)s)")
    add("--criterion", help=_CRITERION)
    add("--prompt", help="a whole prompt, holding {query}, {first} and {second}")
    add("--max-concurrency", type=int, metavar="N", help="most requests in flight")
    add("--requests-per-minute", type=float, metavar="N", help="default: learned from the server")
    add("--request-timeout", type=float, metavar="SECONDS", help="for one request (default: 30)")
    add("--passage-tokens", type=int, metavar="N", help="longer passages are cut to this")
    add("--context-tokens", type=int, metavar="N", help="for a hosted judge's groups (4096)")
    add("--extra-body", type=_json_object, metavar="JSON", help="added to each openai: request")
    where = "in the user's cache folder" if caches_by_default else "none"
    add("--cache", type=Path, metavar="FILE", help=f"answer cache (default: {where})")
    parser.set_defaults(default_cache=caches_by_default)
    if caches_by_default:
        add("--no-cache", dest="default_cache", action="store_false", help="keep no answers")


def _json_object(text: str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(value := json.loads(text), dict):
            return value
    raise ArgumentTypeError('expected a JSON object, as in \'{"reasoning_effort": "low"}\'')


def _ranking(parser: ArgumentParser, **several: Any) -> None:
    add = parser.add_argument_group("ranking").add_argument
    add("--budget", type=int, metavar="B", help=_BUDGET, **several)
    add("--token-budget", type=int, metavar="N", help="most tokens a query (default: no cap)")
    add("--strategy", metavar="NAME", help=_STRATEGY, **several)
    add("--seed", type=int, help="decides which passage is shown first (default: 0)", **several)
    add("--prior", help=_PRIOR)
    add("--timeout", type=float, metavar="SECONDS", help="then take the best order so far")
    add("--on-error", choices=("raise", "keep"), help="keep: fall back on the first stage's order")
    add("--profile", type=Path, metavar="FILE", help="a judge profile from `calibrate`")
    add("--covariates", nargs="+", metavar="NAME", help="correct for length or formatting")
    add("--min-relevance", type=float, metavar="P", help="drop hits less likely to be relevant")


def _top_n(parser: ArgumentParser) -> None:
    parser.add_argument("--top-n", type=int, metavar="N", help="how many to find (default: 10)")


def _price(parser: ArgumentParser) -> None:
    meaning = "the money for a million prompt tokens, and for a million completion tokens"
    parser.add_argument("--price", type=float, nargs="+", metavar=("IN", "OUT"), help=meaning)


def _rerank(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("query")
    add("file", type=Path, nargs="?", default=Path("-"), help="a passage a line, JSON Lines, or -")
    add("--json", action="store_true", help="print JSON, with every call if --explain is given")
    either = parser.add_mutually_exclusive_group().add_argument
    either("--explain", action="store_true", help="show why each hit is where it is")
    either("--dry-run", action="store_true", help="estimate the cost, and send nothing")
    _price(parser)
    _top_n(parser)
    _ranking(parser)


def _eval(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("datasets", nargs="+", metavar="DATA", help=_DATASET)
    add("--run", type=Path, nargs="+", metavar="FILE", help="TREC runs (default: BM25, built here)")
    add("--depth", type=int, default=100, help="candidates a query (default: %(default)s)")
    add("--limit", type=int, metavar="N", help="only the first N queries")
    add("--measure", nargs="+", help="ir_measures names (default: nDCG at --top-n)")
    _price(parser)
    add("--concurrent-queries", type=int, default=4, metavar="N", help="default: %(default)s")
    add("--output", type=Path, default=Path("prp-active-results"), help="default: %(default)s")
    add("--json", action="store_true", help="print JSON in place of the tables")
    _top_n(parser)
    add = parser.add_argument_group("labels").add_argument
    add("--grader", metavar="MODEL", help="openai:MODEL or hf:MODEL, to grade where labels lack")
    add("--grader-budget", type=int, metavar="N", help="most grades a query (default: 30)")
    add("--allow-self-grading", action="store_true", help="let the judge be the grader too")
    add("--qrels", type=Path, metavar="FILE", help="an earlier report's grades, or your own qrels")
    add = parser.add_argument_group("other rows").add_argument
    add("--alternatives", nargs="*", metavar="NAME", help=_ALTERNATIVES)
    several: dict[str, Any] = {"nargs": "+", "action": "extend"}
    add("--finished-run", type=Path, metavar="FILE", help="other rerankers' TREC runs", **several)
    _ranking(parser, **several)


def _calibrate(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("labels", help='JSON Lines of {"query", "better", "worse"}, or a data set as for eval')
    add("--run", type=Path, metavar="FILE", help="the data set's first stage")
    add("--prior", metavar="hf:NAME", help="a cross-encoder, whose say is weighed too")
    add("--pairs", type=int, default=60, help="to draw from a data set (default: %(default)s)")
    add("--output", type=Path, default=Path("judge-profile.json"), help="default: %(default)s")


def _serve(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="any but loopback needs a key (default: %(default)s)")
    add("--port", type=int, default=8000, help="default: %(default)s")
    add("--api-key", help="the bearer token to require; better given as PRP_ACTIVE_API_KEY")
    add("--max-queue", type=int, default=64, help="a worker's requests (default: %(default)s)")
    add("--workers", type=int, default=1, metavar="N", help="processes (default: %(default)s)")
    _ranking(parser)
