"""The default strategy: a posterior over worths and biases, and the questions that sharpen its top.

It builds on Xu, Zeng, Paisley and Zhao, arXiv 2607.02104; `BiasAware.published` is their setting.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special

from prp_active.errors import check_choice, check_count
from prp_active.evidence import Answer, Question
from prp_active.prior import Floats
from prp_active.strategies import acquisition
from prp_active.strategies.base import Ranking, Search, Strategy, Task
from prp_active.strategies.belief import Belief, Model
from prp_active.strategies.overrides import firm_wins, implied, respecting, says_nothing

ACQUISITIONS = ("dcg", "top-k", "d-optimal", "round-robin")
_WORKING_SET = (150, 2000)
_USUAL_ROUND = 17
# Expected upsets among the top's neighbours, and one pair's chance of an upset.
_SETTLING_UPSETS, _SETTLED_UPSET = 0.5, 0.02
_EXACT_NOISE = 0.25


@dataclass(frozen=True, kw_only=True)
class BiasAware(Model, Strategy):
    """`round_size` is the calls sent together; by default 50 calls take three rounds."""

    round_size: int | None = None
    acquisition: str = "dcg"
    count_wins: bool = False
    #: What a question about one passage costs beside a pair, where those are allowed.
    single_cost: ClassVar[float | None] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("acquisition", self.acquisition, ACQUISITIONS)
        if self.round_size is not None:
            check_count("round_size", self.round_size, 1)

    @classmethod
    def published(cls, **options: Any) -> Self:
        """Independent worths, a logistic likelihood, and one top-k question at a time."""
        paper = cls(
            spread=2.0,
            similarity=0.0,
            feedback=False,
            first_stage_share=0.0,
            likelihood="logistic",
            acquisition="top-k",
            round_size=1,
        )
        return replace(paper, **options)

    def default_budget(self, size: int, top_n: int) -> int:
        """15 calls for the top 5 of 20, and 50 for the top 10 of 100."""
        for_short_lists = min(size * (size - 1), 2 * size, 15)
        return max(for_short_lists, math.isqrt(5 * size * min(top_n, 20) // 2))

    def start(self, task: Task) -> Search:
        return PosteriorSearch(self, task)


class PosteriorSearch(Search):
    def __init__(self, strategy: BiasAware, task: Task) -> None:
        self._strategy, self._task = strategy, task
        # The budget cannot reach far down a long list, so the posterior leaves that part out.
        reach = np.clip(3 * task.budget // 2 + task.top_n, *_WORKING_SET)
        self._size = size = min(task.size, int(reach))
        self._top_n = min(task.top_n, size)
        self.belief = Belief(task, strategy, size)
        self._asked = np.zeros((size, size), dtype=np.int8)
        self._calls = 0
        self._schedule = acquisition.round_robin(task.rng.permutation(size))

    def ask(self, limit: int) -> list[Question]:
        count = self._round_size(limit)
        if self._strategy.acquisition == "dcg" and (checks := self._last_checks()) is not None:
            return checks[:count]
        return list(islice(self._questions(count), count))

    def _round_size(self, limit: int) -> int:
        if self._strategy.round_size:
            return min(limit, self._strategy.round_size)
        budget = self._task.budget
        usual = min(math.ceil(budget / (2 if budget <= 20 else 3)), _USUAL_ROUND, self._size)
        wanted = max(usual, self._calls // 2)
        return math.ceil(limit / math.ceil(limit / wanted))

    def _questions(self, count: int) -> Iterator[Question]:
        rule, task = self._strategy.acquisition, self._task
        if rule == "round-robin":
            return self._schedule
        if rule == "dcg":
            single_cost = self._strategy.single_cost if task.can_rate else None
            return acquisition.for_dcg(self.belief, self._top_n, self._asked, count, single_cost)
        doubt = np.ones(self._size)
        if rule == "top-k":
            chance = acquisition.top_probabilities(self.belief, self._top_n, task.rng)
            doubt = special.entr(chance) + special.entr(1 - chance)
        return acquisition.for_membership(self.belief, doubt, self._asked, count)

    def _last_checks(self) -> list[Question] | None:
        """None while more calls may change the top; then what the judge has yet to confirm.

        The model may be sure of what it has only inferred from the first stage or the kernel.
        """
        if 2 * len(self.belief.answers) < self._size:
            return None
        order, belief = self._order(), self.belief
        top, rest = order[: self._top_n], order[self._top_n :]
        pairs = [*pairwise(top), *((top[-1], item) for item in rest)]
        above, below = np.array(pairs, dtype=np.intp).reshape(-1, 2).T
        wins = firm_wins(belief)
        is_open = (self._asked[above, below] < 2) & ~implied(order, wins)[above, below]
        upsets = belief.upset_chances(above, below) * is_open
        if upsets.sum() > _SETTLING_UPSETS:
            return None
        is_unseen = self._asked.sum(1) == 0
        is_inferred = is_unseen[above] | is_unseen[below]
        # A judge that is consistent yet fits the model badly is better asked than modelled.
        is_inferred |= bool(wins) and belief.noise > _EXACT_NOISE
        is_open &= is_inferred | (upsets > _SETTLED_UPSET)
        return [pairs[at] for at in np.argsort(-upsets, kind="stable") if is_open[at]]

    def tell(self, answers: Sequence[Answer]) -> None:
        for shown, _ in answers:
            self._asked[shown, shown[::-1]] += 1
        self._calls += len(answers)
        self.belief.update(answers)

    def _order(self) -> list[int]:
        if says_nothing(self.belief.answers):
            return list(range(self._size))
        scores = self.belief.scores()
        if self._strategy.count_wins:
            scores = _win_rates(self.belief.answers, self._size)
        order: list[int] = np.argsort(-scores, kind="stable").tolist()
        is_published = self._strategy.likelihood == "logistic" or self._strategy.count_wins
        return order if is_published else respecting(order, firm_wins(self.belief))

    def ranking(self) -> Ranking:
        belief = self.belief
        chances = acquisition.top_probabilities(belief, self._top_n, self._task.rng)
        return Ranking(
            [*self._order(), *range(self._size, self._task.size)],
            scores=dict(enumerate(special.expit(belief.scores() / 2).tolist())),
            top_probabilities=dict(enumerate(chances.tolist())),
            position_bias=belief.position_bias * belief.scale,
        )


def _win_rates(answers: Sequence[Answer], size: int) -> Floats:
    wins, games = np.full(size, 0.5), np.ones(size)
    for shown, evidence in answers:
        if evidence and len(shown) == 2:
            wins[list(shown)] += evidence.probability, 1 - evidence.probability
            games[list(shown)] += 1
    return np.asarray(wins / games)
