"""How many calls the default strategy makes, how far down the list, and in which rounds."""

import math

from prp_active.strategies.base import Task

#: How far down the default budget reads, and how far a larger one can.
DEFAULT_DEPTH, GREATEST_DEPTH = 200, 500
# With fewer calls a candidate, one look at each would leave too few to order the best.
_LEAST_CALLS_TO_READ = 0.7
_ROUNDS, _VERDICT_ROUNDS = 3, 6
# Earlier rounds are a little larger than later ones.
_EARLY_WEIGHT = 1.2
_USUAL_ROUND = 17


def default_budget(size: int, top_n: int, are_verdicts: bool) -> int:
    """A call for every two candidates, and the root of candidates x top_n to order the best.

    Verdicts do not say which wins were clear, so finding the best takes a call a candidate.
    """
    size = min(size, DEFAULT_DEPTH)
    to_find = size if are_verdicts else math.ceil(size / 2)
    return max(to_find + math.isqrt(size * min(top_n, 20)), min(2 * size, 15))


def budget_without_reading(size: int, top_n: int) -> int:
    """For paper 2's rules, which need not show every candidate."""
    for_short_lists = min(size * (size - 1), 2 * size, 15)
    return max(size and 1, for_short_lists, math.isqrt(5 * size * min(top_n, 20) // 2))


def scorers_leaders(top_n: int) -> int:
    """A scorer has read every candidate, so by default the judge spends on about this many."""
    return 10 + min(top_n, 20)


class Schedule:
    def __init__(self, task: Task, may_read_all: bool) -> None:
        self._task = task
        affordable = 0 if task.is_budget_default else min(task.budget, GREATEST_DEPTH)
        #: The candidates that take part. The rest follow in the prior's order.
        self.depth = depth = min(task.size, max(DEFAULT_DEPTH, affordable))
        least = min(_LEAST_CALLS_TO_READ * depth, default_budget(depth, task.top_n, False))
        self._can_read_all = may_read_all and task.budget >= least
        #: Until the judge's answers show that the scorer's leaders will not do.
        self.leans_on_scorer = (
            task.is_budget_default and task.has_apt_scorer and depth > scorers_leaders(task.top_n)
        )
        self._is_ample = task.budget > default_budget(depth, task.top_n, True)
        #: Whether the answers have turned out to be worth no more than bare verdicts.
        self.are_verdicts = False
        self._calls = self._rounds = 0

    @property
    def reads_all(self) -> bool:
        return self._can_read_all and not self.leans_on_scorer

    def stop_leaning(self) -> None:
        self.leans_on_scorer, self._rounds = False, 0

    def note_round(self, calls: int) -> None:
        self._calls += calls
        self._rounds += 1

    @property
    def allowance(self) -> int:
        """The calls that it means to make. Unread or unbeaten candidates may take the rest."""
        task = self._task
        if self.leans_on_scorer:
            usual = scorers_leaders(task.top_n) * (3 if self.are_verdicts else 2) // 2
            return min(task.budget, usual + task.top_n * task.needs_relevance)
        if not (task.is_budget_default and self.reads_all):
            return task.budget
        usual = default_budget(self.depth, task.top_n, self.are_verdicts)
        return min(task.budget, usual + task.top_n * task.needs_relevance)

    @property
    def is_spent(self) -> bool:
        return self._calls >= self.allowance

    def allowance_left(self, budget_left: int) -> int:
        return min(budget_left, self.allowance - self._calls)

    @property
    def rounds_left(self) -> float:
        if self._is_ample or not self.reads_all:
            return math.inf
        halvings = (self.depth - 1).bit_length()
        # A knockout's last four play all against all, which saves it a round.
        usual = max(_VERDICT_ROUNDS, halvings - 1) if self.are_verdicts else _ROUNDS
        return min(usual, halvings + 1) - self._rounds

    def round_size(self, left: int) -> int:
        if self.reads_all and not self._rounds:
            return math.ceil(self.depth / 2)
        if left < 2 or self.rounds_left <= 1:
            return left
        if self.rounds_left < math.inf:
            return math.ceil(left * _EARLY_WEIGHT / self.rounds_left)
        budget = self.allowance
        usual = min(math.ceil(budget / (2 if budget <= 20 else 3)), _USUAL_ROUND, self.depth)
        return math.ceil(left / math.ceil(left / max(usual, self._calls // 2)))
