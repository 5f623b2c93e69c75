"""What each command does with its arguments."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from prp_active import files
from prp_active.cli import display
from prp_active.cli.parser import DEFAULT_JUDGE, DEFAULT_SCORER
from prp_active.engine.cache import default_cache_path
from prp_active.engine.candidates import check_query
from prp_active.errors import check_count, check_not_negative
from prp_active.judges.base import Judge
from prp_active.judges.resolve import JUDGE_OPTIONS, resolve_judge
from prp_active.reranker import Reranker
from prp_active.result import Estimate, Result
from prp_active.strategies import Strategy, resolve_strategy

if TYPE_CHECKING:
    from prp_active.evaluation import Dataset

_LABEL_OPTIONS = "grader", "grader_budget", "allow_self_grading", "qrels"
_RANKING_OPTIONS = (
    "top_n",
    "token_budget",
    "prior",
    "timeout",
    "on_error",
    "profile",
    "covariates",
    "min_relevance",
)


def _given(arguments: Namespace, *names: str) -> dict[str, Any]:
    """The cache and the options named, where set: the library has the defaults."""
    options = {name: getattr(arguments, name, None) for name in names}
    options["cache"] = arguments.cache or (
        default_cache_path() if arguments.default_cache else None
    )
    return {name: value for name, value in options.items() if value is not None}


def _judge(arguments: Namespace) -> Judge:
    options = {name: getattr(arguments, name) for name in JUDGE_OPTIONS}
    return resolve_judge(arguments.judge, **options)


def _setting(value: str) -> Any:
    """As Python or JSON would write it, or else a string."""
    words = {"true": True, "false": False, "none": None}
    with suppress(ValueError):
        return json.loads(value)
    return words.get(value.strip().lower(), value)


def _strategy(text: str) -> Strategy:
    name, _, settings = text.partition(":")
    strategy: Any = resolve_strategy(name)
    options: dict[str, Any] = {}
    for option, _, value in (each.partition("=") for each in settings.split(",") if each):
        options[option] = _setting(value)
        is_switch = isinstance(getattr(strategy, option, None), bool)
        if is_switch and options[option] not in (True, False):
            raise ValueError(f"cannot use the strategy {text!r}: {option} is true or false")
    try:
        strategy = replace(strategy, **options)
    except TypeError as error:
        raise ValueError(f"cannot use the strategy {text!r}: {error}") from None
    return resolve_strategy(strategy)


def _reranker(arguments: Namespace) -> Reranker:
    strategy = _strategy(arguments.strategy or "bias-aware")
    options = _given(arguments, "budget", "seed", *_RANKING_OPTIONS)
    is_plain = not (arguments.strategy or arguments.criterion or arguments.prompt)
    if arguments.judge == DEFAULT_JUDGE and is_plain and arguments.budget != 0:
        # With this judge, a cross-encoder ranks better and saves most of the calls.
        options.setdefault("prior", DEFAULT_SCORER)
    return Reranker(_judge(arguments), strategy=strategy, **options)


def _price(arguments: Namespace) -> tuple[float, float] | None:
    if not (amounts := arguments.price):
        return None
    if len(amounts) > 2:
        raise ValueError("--price takes one or two amounts: for prompt and for completion tokens")
    for amount in amounts:
        check_not_negative("--price", amount)
    return amounts[0], amounts[-1]


def _rerank(arguments: Namespace) -> None:
    check_query(arguments.query)
    if (price := _price(arguments)) and not arguments.dry_run:
        raise ValueError("--price prices an estimate; give --dry-run too")
    if str(arguments.file) == "-" and sys.stdin.isatty():
        raise ValueError("name a file of passages, or pipe them in")
    if not (passages := files.read_passages(arguments.file)):
        print("prp-active: the input has no passages", file=sys.stderr)
    texts, scores = [each.text for each in passages], [each.score for each in passages]
    reranker = _reranker(arguments)
    if arguments.dry_run:
        _print_estimate(reranker.estimate(arguments.query, texts, scores), price, arguments.json)
        return
    with display.progress("calls") as advance:
        result = reranker.rerank(arguments.query, texts, scores, on_progress=advance)
    ids = [each.id for each in passages]
    if arguments.json:
        print(json.dumps(_fields(result, ids, with_trace=arguments.explain)))
    elif arguments.explain:
        display.show_explanation(result, ids)
    else:
        display.show_result(result, ids)


def _print_estimate(estimate: Estimate, price: tuple[float, float] | None, as_json: bool) -> None:
    # A reply is one token, and the rest is prompts.
    prompt_tokens = max(0, estimate.tokens - estimate.calls)
    money = (prompt_tokens * price[0] + estimate.calls * price[1]) / 1e6 if price else None
    if as_json:
        print(json.dumps(asdict(estimate) | {"money": money}))
    else:
        display.show_estimate(estimate, money)


def _fields(result: Result, ids: list[str | None], with_trace: bool) -> dict[str, Any]:
    fields: dict[str, Any] = asdict(replace(result, trace=[])) | {"tokens": result.tokens}
    for hit in fields["hits"]:
        hit["id"] = ids[hit["index"]]
    del fields["trace"]
    if with_trace:
        fields["trace"] = [
            asdict(call) | {"answer": call.answer and call.answer._asdict()}
            for call in result.trace
        ]
    return fields


def _datasets(arguments: Namespace) -> Iterator[Dataset]:
    from prp_active.evaluation import load_dataset, load_log

    names, runs = arguments.datasets, arguments.run
    runs = runs or [None] * len(names)
    names = names * len(runs) if len(names) == 1 else names
    if len(runs) != len(names):
        raise ValueError(f"got {len(runs)} run files for {len(names)} data sets; give one each")
    sizes = {"depth": arguments.depth, "limit": arguments.limit}
    for name, run in zip(names, runs, strict=True):
        if not _is_file(name):
            yield load_dataset(name, run, **sizes)
        elif run:
            raise ValueError(f"{name} is its own first stage; give {run} as --finished-run")
        else:
            yield load_log(name, **sizes)


def _is_file(name: str) -> bool:
    """As against a data set's folder or name."""
    return Path(name).is_file() or Path(name).suffix == ".jsonl"


def _alternatives(names: list[str] | None) -> bool | dict[str, Any]:
    from prp_active.evaluation.contenders import is_scorer, name_of

    if not names:
        return names is not None
    if bare := [name for name in names if "/" in name and not is_scorer(name)]:
        raise ValueError(f"{bare[0]} is no strategy; for a cross-encoder, write hf:{bare[0]}")
    are_distinct = len({*map(name_of, names)}) == len({*names})  # Two owners may share a name.
    return {
        name_of(name) if are_distinct else name: name if is_scorer(name) else _strategy(name)
        for name in names
    }


def _eval(arguments: Namespace) -> None:
    from prp_active.evaluation import evaluate

    price, datasets = _price(arguments), [*_datasets(arguments)]
    arguments.output.mkdir(parents=True, exist_ok=True)  # Fail before any call is paid for.
    with display.progress("steps") as advance:
        report = evaluate(
            datasets,
            _judge(arguments),
            strategies={text: _strategy(text) for text in arguments.strategy or ["bias-aware"]},
            budgets=arguments.budget or [None],
            seeds=arguments.seed or [0],
            alternatives=_alternatives(arguments.alternatives),
            finished_runs=arguments.finished_run or (),
            measures=arguments.measure,
            price=price,
            concurrent_queries=arguments.concurrent_queries,
            on_progress=advance,
            **_given(arguments, *_RANKING_OPTIONS, *_LABEL_OPTIONS),
        )
    report.save(arguments.output)
    saved = (
        "Runs, figures and a plot" if not report.sheets else "Runs, figures, a plot and the grades"
    )
    print(f"{saved} are in {arguments.output}", end="\n\n", file=sys.stderr)
    if arguments.json:
        print(json.dumps(report.records()))
    else:
        display.show_tables(report.tables())
    display.show_prose(report.conclusion(), to_stderr=arguments.json)


def _calibrate(arguments: Namespace) -> None:
    from prp_active.calibration import calibrate
    from prp_active.calibration.labels import draw_pairs, read_pairs

    if _is_file(arguments.labels):
        pairs = read_pairs(Path(arguments.labels))
    else:
        from prp_active.evaluation import load_dataset

        check_count("--pairs", arguments.pairs, 1)
        pairs = draw_pairs(load_dataset(arguments.labels, arguments.run), arguments.pairs)
    with display.progress("calls") as advance:
        options = _given(arguments, "prior")
        found = calibrate(_judge(arguments), pairs, on_progress=advance, **options)
    print(*found.findings, sep="\n")
    if found.profile:
        found.profile.save(arguments.output)
        print(f"Wrote {arguments.output}; pass it as --profile, or as profile= in Python.")


def _serve(arguments: Namespace) -> None:
    from prp_active.server import check_address, serve, serve_in_workers

    api_key = arguments.api_key or os.environ.get("PRP_ACTIVE_API_KEY")
    check_address(arguments.host, api_key)  # Before the model takes its time to load.
    check_count("--workers", workers := arguments.workers, 1)
    if arguments.requests_per_minute:
        arguments.requests_per_minute /= workers  # Each has a throttle of its own.
    address = arguments.host, arguments.port
    options = {"api_key": api_key, "max_queue": arguments.max_queue}
    if workers == 1:
        serve(_reranker(arguments), *address, **options)
    else:
        serve_in_workers(partial(_reranker, arguments), *address, workers=workers, **options)


COMMANDS = {"rerank": _rerank, "eval": _eval, "calibrate": _calibrate, "serve": _serve}
