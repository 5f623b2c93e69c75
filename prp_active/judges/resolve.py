"""Turns whatever the caller gave as a judge into a `Judge`, and a prior into its source."""

from typing import Any

from prp_active.features.first_stage import PRIORS, Scorer
from prp_active.judges.base import Judge
from prp_active.judges.function import FunctionJudge
from prp_active.judges.hosted.langchain_model import LangChainJudge
from prp_active.judges.hosted.llama_index_llm import LlamaIndexJudge
from prp_active.judges.hosted.openai_api import OpenAIJudge
from prp_active.judges.local import LocalJudge
from prp_active.judges.local.cross_encoder import CrossEncoder

JUDGE_OPTIONS = (
    "criterion",
    "prompt",
    "max_concurrency",
    "passage_tokens",
    "context_tokens",
    "request_timeout",
    "requests_per_minute",
    "extra_body",
)
_CHOICES = (
    '"hf:NAME_OR_FOLDER", "openai:MODEL", a Judge, a LlamaIndex or LangChain LLM, '
    "or a function (query, first, second) -> probability"
)


def resolve_judge(judge: Any, **options: Any) -> Judge:
    """Options that are None are left to the judge's defaults."""
    given = {name: value for name, value in options.items() if value is not None}
    if isinstance(judge, Judge):
        if given:
            raise ValueError(f"give {', '.join(given)} to {type(judge).__name__} itself")
        return judge
    if isinstance(judge, str):
        kind, _, model = judge.partition(":")
        if kind not in ("hf", "openai") or not model.strip():
            raise ValueError(f"unknown judge {judge!r}; use {_CHOICES}")
        if kind == "openai":
            return OpenAIJudge(model, **given)
        hosted_only = "request_timeout", "requests_per_minute", "extra_body"
        _refuse(given, hosted_only, "a local model is sent no requests")
        _refuse(given, ("context_tokens",), "a local model knows its context")
        return LocalJudge(model, **given)
    # By name, so that neither framework is imported unless it is in use.
    packages = {kind.__module__.partition(".")[0] for kind in type(judge).__mro__}
    if "llama_index" in packages and hasattr(judge, "chat"):
        return LlamaIndexJudge(judge, **given)
    if "langchain_core" in packages and hasattr(judge, "invoke"):
        return LangChainJudge(judge, **given)
    if not callable(judge):
        raise TypeError(f"a {type(judge).__name__} cannot be a judge; use {_CHOICES}")
    _refuse(given, ("criterion", "prompt"), "a function judge asks its own question")
    _refuse(given, ("passage_tokens", "context_tokens"), "a function judge gets the texts uncut")
    return FunctionJudge(judge, **given)


def resolve_prior(prior: str | Scorer | None) -> str | Scorer:
    """One of `PRIORS`, or a scorer that is ready to be called."""
    if isinstance(prior, str) and prior.startswith("hf:"):
        prior = CrossEncoder(prior.removeprefix("hf:"))
    if isinstance(prior, CrossEncoder):
        prior.load()
    if not (prior is None or callable(prior) or prior in PRIORS):
        raise ValueError(
            f'prior must be {", ".join(map(repr, PRIORS))}, "hf:CROSS_ENCODER" or a function '
            f"(query, texts) -> scores, not {prior!r}"
        )
    return "none" if prior is None else prior


def _refuse(given: dict[str, Any], names: tuple[str, ...], reason: str) -> None:
    if given.keys() & names:
        raise ValueError(f"{reason}; it takes no {' or '.join(names)}")
