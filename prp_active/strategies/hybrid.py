"""`bias-aware`, free to also ask whether a single passage is relevant."""

from __future__ import annotations

from dataclasses import replace

from scipy import special

from prp_active.evidence import Question
from prp_active.strategies.base import Ranking, Search, Task
from prp_active.strategies.bias_aware import BiasAware, PosteriorSearch


class Hybrid(BiasAware):
    """Both kinds of question measure the same worths, and compete by gain per token."""

    rates_passages = True
    single_cost = 0.6

    def default_budget(self, size: int, top_n: int) -> int:
        return max(size and 1, super().default_budget(size, top_n))

    def start(self, task: Task) -> Search:
        return _HybridSearch(self, task) if task.can_rate else super().start(task)


class _HybridSearch(PosteriorSearch):
    def ask(self, limit: int) -> list[Question]:
        if not self._task.needs_relevance:
            return super().ask(limit)
        # A hit that may be dropped deserves the judge's own word, so the last calls go to that.
        leaders = self._order()[: self._top_n]
        unrated: list[Question] = [(item,) for item in leaders if not self._asked[item, item]]
        spare = limit - len(unrated)
        return (super().ask(spare) if spare > 0 and self._size > 1 else []) or unrated[:limit]

    def ranking(self) -> Ranking:
        rated = {
            shown[0]: evidence.probability
            for shown, evidence in self.belief.answers
            if evidence and len(shown) == 1
        }
        if not rated:
            return super().ranking()
        inferred = special.expit(self.belief.relevance_logits()).tolist()
        # Past the working set, nothing is likelier than the least likely within it.
        inferred += [min(inferred)] * (self._task.size - self._size)
        return replace(super().ranking(), relevance=dict(enumerate(inferred)) | rated)
