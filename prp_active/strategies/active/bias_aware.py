"""The default strategy: a posterior over worths and biases, and the questions that sharpen its top.

It builds on Xu, Zeng, Paisley and Zhao, arXiv 2607.02104; `BiasAware.published` is their setting.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special

from prp_active.errors import check_choice, check_count
from prp_active.evidence import Answer, Question
from prp_active.model.arrays import Floats
from prp_active.model.belief import Belief, Model
from prp_active.result import Attribution
from prp_active.strategies.active import acquisition, knockout, ratings, schedule
from prp_active.strategies.active.overrides import LEAST_LOOPS, firm_wins, says_nothing
from prp_active.strategies.active.posterior import SETTLING_UPSETS, PosteriorSearch
from prp_active.strategies.base import Search, Strategy, Task

ACQUISITIONS = ("dcg", "top-k", "d-optimal", "round-robin")
# One pair's chance of an upset.
_SETTLED_UPSET = 0.02
# A passage whose calls are lost this often may itself be what the judge refuses.
_MOST_READINGS = 3
_EXACT_NOISE = 0.25


@dataclass(frozen=True, kw_only=True)
class BiasAware(Model, Strategy):
    """`round_size` is the calls sent together; by default a rerank takes three to six rounds."""

    round_size: int | None = None
    acquisition: str = "dcg"
    count_wins: bool = False
    #: Whether ratings compete with comparisons for every call, and not just score the leaders.
    ranks_by_ratings: ClassVar[bool] = False
    takes_late_answers = True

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
            heavy_tails=False,
            first_stage_share=0.0,
            likelihood="logistic",
            acquisition="top-k",
            round_size=1,
        )
        return replace(paper, **options)

    @property
    def is_published(self) -> bool:
        """Whether one of the paper's rules chooses the pairs, all of them."""
        return self.acquisition != "dcg"

    @property
    def rates_passages(self) -> bool:
        return not self.is_published or self.ranks_by_ratings

    def default_budget(self, size: int, top_n: int) -> int:
        if self.is_published:
            return schedule.budget_without_reading(size, top_n)
        return schedule.default_budget(size, top_n, are_verdicts=True)

    def start(self, task: Task) -> Search:
        return PairSearch(self, task)


class PairSearch(PosteriorSearch):
    def __init__(self, strategy: BiasAware, task: Task) -> None:
        self._strategy = strategy
        self._schedule = schedule.Schedule(task, may_read_all=not strategy.is_published)
        size = self._schedule.depth
        super().__init__(task, Belief(task, strategy, size))
        self._asked = np.zeros((size, size), dtype=np.int8)
        self._contenders: knockout.Contenders = {}
        self._to_rate: list[Question] | None = None
        self._round_robin = acquisition.round_robin(task.rng.permutation(size))

    def ask(self, limit: int) -> list[Question]:
        questions = self._next_round(limit)[: self._strategy.round_size]
        for question in questions:
            self._asked[question, question[::-1]] += 1
        self._schedule.note_round(len(questions))
        return questions

    def _next_round(self, limit: int) -> list[Question]:
        """By their claim on the budget: reading, ratings, the knockout, the posterior's choice."""
        reading = _distinct(self._reading())[:limit]
        owed = self._owed_ratings()[: limit - len(reading)]
        # Among verdicts, the answer is only safe once the knockout has ended.
        if self._schedule.leans_on_scorer and not self._schedule.are_verdicts:
            limit = self._schedule.allowance_left(limit)
        required = _distinct([*reading, *self._matches()])[: max(0, limit - len(owed))]
        left = max(self._schedule.allowance_left(limit) - len(owed), len(required))
        count = self._strategy.round_size or self._schedule.round_size(left)
        if len(self._contenders) > 1 and 1 < self._schedule.rounds_left < math.inf:
            count = min(count, left - len(self._contenders) // 2 - 2)  # The rest of the knockout.
        questions = [*required, *self._chosen(min(count, left) - len(required), required)]
        # Ratings go with the last round. Where hits may be dropped, they wait for the final order.
        is_last = len(questions) >= left and not (reading or self._task.needs_relevance)
        if questions and not is_last:
            return questions
        self._to_rate = None if self._task.needs_relevance else owed
        return _distinct([*questions, *owed])

    def _reading(self) -> list[Question]:
        if self._size < 2 or self._strategy.is_published:
            return []
        reversals = knockout.reversals(self.belief.answers, self._asked)
        if not self._schedule.reads_all:
            return [] if self._says_nothing else reversals[:1]
        most = min(_MOST_READINGS, 2 * self._size - 2)
        unread = np.flatnonzero(~self._is_read & (self._asked.sum(1) < most)).tolist()
        return knockout.first_matches(unread, self._order, self._asked) + reversals

    def _owed_ratings(self) -> list[Question]:
        if not (self._task.can_rate and self._strategy.rates_passages):
            return []
        wanted = self._to_rate
        if wanted is None:
            plan = self._schedule
            count = ratings.count(
                plan.allowance, self._top_n, plan.reads_all or plan.leans_on_scorer
            )
            wanted = ratings.wanted(self._task, count, self._order, self._ratings)
        return [each for each in wanted if not self._asked[each * 2]]

    def _matches(self) -> list[Question]:
        is_over = self._schedule.rounds_left <= 0 and len(self._contenders) <= self._top_n
        if is_over or knockout.reversals(self.belief.answers, self._asked):
            return []
        by_verdicts = self._schedule.are_verdicts
        return knockout.next_matches(self._contenders, self._by_score, self._asked, by_verdicts)

    def _chosen(self, count: int, planned: list[Question]) -> list[Question]:
        has_read_in_vain = self._schedule.reads_all and self._says_nothing
        if count <= 0 or self._size < 2 or has_read_in_vain:
            return []
        if not self._strategy.is_published and (checks := self._last_checks()) is not None:
            return [pair for pair in checks if pair not in planned][:count]
        return list(islice(self._best_questions(count, planned), count))

    def _best_questions(self, count: int, planned: list[Question]) -> Iterator[Question]:
        rule, task = self._strategy.acquisition, self._task
        if rule == "round-robin":
            return self._round_robin
        if rule == "dcg":
            may_rate = self._strategy.ranks_by_ratings and task.can_rate and task.rates_worth
            single_cost = task.rating_price() if may_rate else None
            asked = self._asked.copy()
            for question in planned:
                asked[question, question[::-1]] = 2
            return acquisition.for_dcg(self.belief, self._top_n, asked, count, single_cost, planned)
        doubt: Floats = np.ones(self._size)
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
        belief, wins = self.belief, self._firm_wins
        above, below, is_implied = self._deciding_pairs()
        is_open = (self._asked[above, below] < 2) & ~is_implied
        worths = belief.worths()
        is_overruled = (worths[below] > worths[above]) & ~is_implied
        # Only a noisy judge is overruled, and its noise shows once comparisons form loops.
        if is_overruled.any() and len(belief.answers) < self._size + LEAST_LOOPS:
            return None
        upsets = belief.upset_chances(above, below) * is_open
        if upsets.sum() > SETTLING_UPSETS:
            return None
        is_unseen = self._asked.sum(1) == 0
        is_inferred = is_unseen[above] | is_unseen[below]
        # A judge that is consistent yet fits the model badly is better asked than modelled.
        is_inferred |= bool(wins) and belief.noise > _EXACT_NOISE
        is_open &= is_inferred | (upsets > _SETTLED_UPSET)
        pairs = [*zip(above.tolist(), below.tolist(), strict=True)]
        return _distinct(pairs[at] for at in np.argsort(-upsets, kind="stable") if is_open[at])

    def tell(self, answers: Sequence[Answer]) -> None:
        self._learn(answers)
        belief = self.belief
        if self._schedule.leans_on_scorer and not belief.scorer_suffices:
            self._schedule.stop_leaning()
            self._to_rate = None
        if self._schedule.leans_on_scorer:
            self._contenders = knockout.beside_scorer(belief)
            self._schedule.are_verdicts = belief.verdict_share > 0.5
        elif self._schedule.reads_all:
            self._contenders = knockout.contenders(belief)
            self._schedule.are_verdicts |= knockout.are_verdicts(belief, self._contenders)
        self._says_nothing = says_nothing(belief.answers)
        self._firm_wins = firm_wins(belief)
        self._order = self._by_score = self._ordered_by_score()
        is_overridden = self._strategy.likelihood != "logistic" and not self._strategy.count_wins
        if is_overridden and not self._says_nothing:
            self._overrule(self._contenders, self._schedule.are_verdicts)

    def _ordered_by_score(self) -> list[int]:
        if not self._strategy.count_wins or self._says_nothing:
            return super()._ordered_by_score()
        return list(
            np.argsort(-_win_rates(self.belief.answers, self._size), kind="stable").tolist()
        )

    @property
    def is_spent(self) -> bool:
        return self._schedule.is_spent

    def _attributions(self) -> dict[int, Attribution]:
        return {} if self._strategy.count_wins else super()._attributions()


def _distinct(questions: Iterable[Question]) -> list[Question]:
    return [*dict.fromkeys(tuple(sorted(question)) for question in questions)]


def _win_rates(answers: Sequence[Answer], size: int) -> Floats:
    wins, games = np.full(size, 0.5), np.ones(size)
    for answer in answers:
        if answer.evidence and not answer.is_rating:
            chance = answer.evidence.probability
            wins[list(answer.shown)] += chance, 1 - chance
            games[list(answer.shown)] += 1
    return np.asarray(wins / games)
