"""What the searches over a posterior share: the ratings, the order and the ranking."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import special

from prp_active.evidence import Answer, Evidence
from prp_active.model.arrays import Indexes
from prp_active.model.belief import Belief
from prp_active.result import Attribution
from prp_active.strategies.active import acquisition, knockout, ratings
from prp_active.strategies.active.overrides import Win, topological_order, transitive_closure
from prp_active.strategies.base import Ranking, Search, Task

#: With fewer upsets than this expected among the top's neighbours, the order is settled.
SETTLING_UPSETS = 0.5


class PosteriorSearch(Search):
    def __init__(self, task: Task, belief: Belief) -> None:
        self._task, self.belief = task, belief
        self._size = size = belief.size
        self._top_n = min(task.top_n, size)
        self._is_read = np.zeros(size, dtype=bool)
        self._ratings: dict[int, Evidence] = {}
        self._says_nothing = False
        self._firm_wins: set[Win] = set()
        self._order = self._by_score = list(range(size))

    def _learn(self, answers: Sequence[Answer]) -> None:
        for answer in answers:
            if answer.evidence:
                self._is_read[list(answer.shown)] = True
                if answer.is_rating:
                    self._ratings[answer.shown[0]] = answer.evidence
        self.belief.update([one for one in answers if self._task.rates_worth or not one.is_rating])

    def _ordered_by_score(self) -> list[int]:
        if not self.belief.answers or self._says_nothing:
            return list(range(self._size))
        return list(np.argsort(-self.belief.scores(), kind="stable").tolist())

    def _overrule(self, contenders: knockout.Contenders, by_verdicts: bool) -> None:
        """Clear wins outrank the scores, unless the judge itself calls the winner irrelevant."""
        rejected = {item for item, is_rejected in self.belief.rejections.items() if is_rejected}
        self._firm_wins = {win for win in self._firm_wins if win[0] not in rejected}
        winners = {item: each for item, each in contenders.items() if item not in rejected}
        order = knockout.promoted(self._by_score, winners, self._top_n, by_verdicts)
        self._order = topological_order(order, self._firm_wins)

    def _deciding_pairs(self) -> tuple[Indexes, Indexes, NDArray[np.bool_]]:
        """The pairs whose order makes the top what it is, and whether firm wins imply each."""
        top, rest = self._order[: self._top_n], self._order[self._top_n :]
        pairs = [*pairwise(top), *((top[-1], item) for item in rest)]
        above, below = np.array(pairs, dtype=np.intp).reshape(-1, 2).T
        return above, below, transitive_closure(self._order, self._firm_wins)[above, below]

    def ranking(self) -> Ranking:
        belief = self.belief
        chances = acquisition.top_probabilities(belief, self._top_n, self._task.rng)
        return Ranking(
            [*self._order, *range(self._size, self._task.size)],
            scores=dict(enumerate(special.expit(belief.scores() / 2).tolist())),
            top_probabilities=dict(enumerate(chances.tolist())),
            relevance=ratings.relevance(self._task, belief, self._ratings),
            attributions={} if self._says_nothing else self._attributions(),
            position_bias=belief.position_bias * belief.scale,
        )

    def _attributions(self) -> dict[int, Attribution]:
        place = np.argsort(self._by_score)
        own, similar, first_stage, scorer = self.belief.score_parts().tolist()
        # Where hits may be dropped, any candidate may take their places.
        leaders = self._order[: None if self._task.needs_relevance else self._top_n]
        return {
            item: Attribution(
                own[item], similar[item], first_stage[item], bool(at < place[item]), scorer[item]
            )
            for at, item in enumerate(leaders)
        }
