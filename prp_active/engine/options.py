"""A reranker's options, checked and resolved."""

from dataclasses import dataclass

from prp_active.engine.cache import AnswerCache
from prp_active.errors import check_choice, check_count, check_positive
from prp_active.features.covariates import Covariate
from prp_active.features.first_stage import Scorer
from prp_active.judges.base import Judge
from prp_active.judges.forms import RATING
from prp_active.model.profile import Profile
from prp_active.strategies.base import Strategy

_RATING_METHOD = "relevance(query, text)"


def check_sizes(top_n: int | None, budget: int | None, token_budget: int | None) -> None:
    if top_n is not None:
        check_count("top_n", top_n, 1)
    if budget is not None:
        check_count("budget", budget, 0)
    if token_budget is not None:
        check_count("token_budget", token_budget, 0)


@dataclass(frozen=True)
class Options:
    judge: Judge
    top_n: int
    budget: int | None
    token_budget: int | None
    strategy: Strategy
    seed: int
    prior: str | Scorer
    timeout: float | None
    on_error: str
    cache: AnswerCache | None
    covariates: dict[str, Covariate]
    profile: Profile
    min_relevance: float | None

    def __post_init__(self) -> None:
        check_count("top_n", self.top_n, 1)
        check_sizes(self.top_n, self.budget, self.token_budget)
        check_count("seed", self.seed, 0)
        check_choice("on_error", self.on_error, ("raise", "keep"))
        self.profile.check_judge(self.judge.name)
        if all(len(form.slots) != self.strategy.question_size for form in self.judge.forms):
            method = "rank(query, texts)" if self.strategy.question_size > 2 else _RATING_METHOD
            raise ValueError(
                f"{type(self.strategy).__name__} cannot ask {self.judge.name}: it needs a model "
                f"with no whole prompt of yours, or a function with a `{method}` method"
            )
        if self.timeout is not None:
            check_positive("timeout", self.timeout)
        if self.min_relevance is not None:
            if not 0 <= self.min_relevance <= 1:
                raise ValueError(f"min_relevance must be within 0..1, not {self.min_relevance}")
            if not (self.strategy.rates_passages and RATING in self.judge.forms):
                raise ValueError(
                    "min_relevance needs the default strategy, hybrid, listwise or pointwise, and "
                    "a judge that can rate a passage: a model with no whole prompt of yours, or a "
                    f"function with a `{_RATING_METHOD}` method"
                )
