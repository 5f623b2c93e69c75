"""The same posterior, sharpened by questions about groups: far fewer calls, each longer."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from prp_active.errors import check_choice
from prp_active.evidence import Answer, Question
from prp_active.model.belief import Model
from prp_active.model.groups import GroupBelief, SampledGroupBelief
from prp_active.strategies.active import acquisition, group_results, knockout, ratings
from prp_active.strategies.active.overrides import firm_wins
from prp_active.strategies.active.posterior import SETTLING_UPSETS, PosteriorSearch
from prp_active.strategies.active.schedule import DEFAULT_DEPTH, GREATEST_DEPTH, scorers_leaders
from prp_active.strategies.base import GroupStrategy, Search, Task

# Past this many, a chosen group's last members teach too little for their tokens.
_CHOSEN_SIZE, _USUAL_SIZE = 11, 9
_MOST_IN_ONE_ROUND, _USUAL_ROUNDS = 4, 3
# A passage whose calls are lost this often may itself be what the judge refuses.
_MOST_READINGS, _MOST_SHOWINGS = 3, 12
_LEAST_LOOPS = 6


@dataclass(frozen=True, kw_only=True)
class Listwise(Model, GroupStrategy):
    """Each call shows a group in a random order. `group_size` is the most that it shows."""

    takes_late_answers = True

    def __post_init__(self) -> None:
        Model.__post_init__(self)
        GroupStrategy.__post_init__(self)
        check_choice("likelihood for groups", self.likelihood, ("gaussian",))

    @property
    def rates_passages(self) -> bool:
        return True

    def reading_calls(self, size: int) -> int:
        return math.ceil(size / self.most_shown)

    def ordering(self, size: int, top_n: int) -> tuple[int, int]:
        """The calls that order the best, and their groups' size.

        They show the root of candidates x top_n, and suffice for the first round's winners to meet.
        """
        reads = max(math.sqrt(size * min(top_n, 20)), min(size, top_n + 3))
        finals = math.ceil((self.reading_calls(size) - 1) / (self.most_shown - 1))
        calls = max(1, round(reads / min(self.most_shown, _USUAL_SIZE)), finals + (finals > 1))
        return calls, min(self.most_shown, max(5, round(reads / calls)))

    def usual_calls(self, size: int, top_n: int) -> int:
        """To read every candidate, order the best, and rate two or a tenth."""
        size = min(size, DEFAULT_DEPTH)
        compared = self.reading_calls(size) + self.ordering(size, top_n)[0]
        return compared + ratings.count(compared, min(size, top_n), is_ample=True)

    def default_budget(self, size: int, top_n: int) -> int:
        # The rest is for lost calls, and for rating every hit where some may be dropped.
        return 2 * self.usual_calls(size, top_n) + min(size, top_n)

    def start(self, task: Task) -> Search:
        return GroupSearch(self, task)


class GroupSearch(PosteriorSearch):
    belief: GroupBelief

    def __init__(self, strategy: Listwise, task: Task) -> None:
        affordable = 0 if task.is_budget_default else task.budget * strategy.most_shown // 2
        depth = min(task.size, max(DEFAULT_DEPTH, min(affordable, GREATEST_DEPTH)))
        self._strategy, self._usual = strategy, strategy.usual_calls(depth, task.top_n)
        self._can_read_all = task.budget >= self._usual or depth <= strategy.most_shown
        belief = GroupBelief if self._can_read_all else SampledGroupBelief
        super().__init__(task, belief(task, strategy, depth, strategy.most_shown))
        self._ordering_calls, group_size = strategy.ordering(depth, task.top_n)
        self._leans_on_scorer = task.is_budget_default and task.has_apt_scorer
        is_usual = task.is_budget_default or task.budget == self._usual
        if self._leans_on_scorer or not is_usual:
            group_size = min(strategy.most_shown, _CHOSEN_SIZE)
        self._group_size = min(group_size, depth)
        self._showings = np.zeros(depth, dtype=int)
        self._rated: set[Question] = set()
        self._contenders: knockout.Contenders = {}
        self._finals: set[frozenset[int]] = set()
        self._times_asked: Counter[Question] = Counter()
        self._calls = self._rounds = 0
        self._is_ordered = False

    @property
    def _reads_all(self) -> bool:
        is_one_group = self._size <= self._strategy.most_shown
        return is_one_group or (self._can_read_all and not self._leans_on_scorer)

    @property
    def _allowance(self) -> int:
        task, usual = self._task, self._usual
        if not task.is_budget_default:
            return task.budget
        if self._leans_on_scorer:
            leaders = min(self._size, scorers_leaders(task.top_n))
            usual = self._strategy.usual_calls(leaders, task.top_n)
        return min(task.budget, usual + self._top_n * task.needs_relevance)

    @property
    def is_spent(self) -> bool:
        return self._calls >= self._allowance

    def ask(self, limit: int) -> list[Question]:
        questions = self._next_round(limit)
        for question in questions:
            if len(question) == 1:
                self._rated.add(question)
            else:
                self._showings[list(question)] += 1
                self._times_asked[tuple(sorted(question))] += 1
        self._calls, self._rounds = self._calls + len(questions), self._rounds + 1
        return questions

    def _next_round(self, limit: int) -> list[Question]:
        """By their claim on the budget: reading, ratings, the finals, the posterior's choice."""
        reading = self._reading()[:limit]
        owed = self._owed_ratings()[: limit - len(reading)]
        room = limit - len(owed)
        finals = [] if reading else self._final_groups()[:room]
        left = max(min(limit, self._allowance - self._calls) - len(owed), len(reading + finals))
        count = len(reading) or max(len(finals), self._round_size(left))
        groups = self._filled(reading + finals, count, is_reading=bool(reading))
        self._finals.update(map(frozenset, finals))
        # Ratings are best asked of the final order, but are not worth a fourth round.
        may_wait = self._rounds < _USUAL_ROUNDS - 1 or self._task.needs_relevance
        if groups and (len(groups) < left or len(finals) > 1 or may_wait):
            return groups
        self._is_ordered = not self._task.needs_relevance
        return groups + owed

    def _reading(self) -> list[Question]:
        """The unread, dealt by stride along the prior, so that the groups are alike."""
        if self._size < 2 or not self._reads_all:
            return []
        unread = np.flatnonzero(~self._is_read & (self._showings < _MOST_READINGS)).tolist()
        if self._says_nothing and not unread:
            # An answer may have had the favoured slot by chance. Only a reversal tells.
            return [group for group, times in self._times_asked.items() if times == 1]
        return self._dealt(unread)

    def _dealt(self, items: list[int]) -> list[Question]:
        calls = self._strategy.reading_calls(len(items))
        return [tuple(items[at::calls]) for at in range(calls)]

    def _final_groups(self) -> list[Question]:
        """Unbeaten winners meet each other."""
        unbeaten = [item for item in self._by_score if item in self._contenders]
        groups = self._dealt(unbeaten) if len(unbeaten) > 1 and not self._says_nothing else []
        return [group for group in groups if frozenset(group) not in self._finals]

    def _owed_ratings(self) -> list[Question]:
        task = self._task
        if not task.can_rate or self._is_ordered:
            return []
        is_ample = task.is_budget_default or task.budget >= self._usual
        count = ratings.count(self._allowance, self._top_n, is_ample)
        wanted = ratings.wanted(task, count, self._order, self._ratings)
        wanted = [each for each in wanted if each not in self._rated]
        return wanted if task.needs_relevance else wanted[: max(0, count - len(self._rated))]

    def _round_size(self, left: int) -> int:
        if left <= 0 or self._size < 2 or self._is_settled():
            return 0
        if self._task.budget <= _MOST_IN_ONE_ROUND:
            return min(left, math.ceil(2 * self._size / self._group_size))
        if self._allowance > 2 * self._usual:
            return min(left, max(self._ordering_calls, self._calls // 3))
        return math.ceil(
            left / max(1, _USUAL_ROUNDS - self._rounds) * (1 + 0.3 * (not self._rounds))
        )

    def _filled(self, seeds: list[Question], count: int, is_reading: bool) -> list[Question]:
        if is_reading and all(len(group) > 2 for group in seeds):
            return seeds
        if not count:
            return []
        is_open = self._showings < _MOST_SHOWINGS
        empty: list[Question] = [()] * (count - len(seeds))
        groups = acquisition.groups_for_dcg(
            self.belief, self._top_n, seeds + empty, self._group_size, is_open
        )
        return [*dict.fromkeys(group for group in groups if len(group) >= min(3, self._size))]

    def _is_settled(self) -> bool:
        if self._says_nothing and self._rounds > 1:
            return True
        if self._rounds < 2 or not self._is_read.all():
            return False
        if self._size == 2:
            return True  # It has been shown both ways round.
        above, below, is_implied = self._deciding_pairs()
        return bool(self.belief.upset_chances(above, below)[~is_implied].sum() < SETTLING_UPSETS)

    def tell(self, answers: Sequence[Answer]) -> None:
        self._learn(answers)
        belief = self.belief
        self._leans_on_scorer &= belief.scorer_suffices
        outcomes = group_results.outcomes(belief)
        if self._reads_all:
            self._contenders = group_results.contenders(outcomes)
        self._says_nothing = group_results.says_nothing(belief.answers)
        self._firm_wins = firm_wins(belief, _LEAST_LOOPS)
        self._order = self._by_score = self._ordered_by_score()
        if not self._says_nothing:
            self._overrule(self._contenders, by_verdicts=False)
