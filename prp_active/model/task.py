"""One query as numbers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from prp_active.model.arrays import Floats
from prp_active.model.profile import Profile


@dataclass(frozen=True)
class Task:
    """Distinct candidates, numbered in the prior's order, so 0 is its best."""

    strength: Floats
    #: How far each stands out among the first stage's leaders.
    lead: Floats
    top_n: int
    budget: int
    rng: np.random.Generator
    #: Whether the budget is the strategy's own, which it need not spend.
    is_budget_default: bool = False
    #: What a second scorer, such as a cross-encoder, gave each.
    scorer: Floats | None = None
    #: The similarity matrix of the first so many candidates.
    similarity: Callable[[int], Floats] = np.eye
    covariates: Mapping[str, Floats] = field(default_factory=dict)
    profile: Profile = field(default_factory=Profile)
    #: Whether a question may be about a single candidate.
    can_rate: bool = False
    #: The tokens of such a question, over those of a comparison.
    rating_price: Callable[[], float] = lambda: 1.0
    #: Whether that measures what comparisons do, as it does not under a criterion.
    rates_worth: bool = True
    #: Whether the judge has no criterion, task or prompt of the user's own.
    is_plain_relevance: bool = True
    #: Whether the caller will drop hits by their absolute relevance.
    needs_relevance: bool = False

    @property
    def size(self) -> int:
        return len(self.strength)

    @property
    def has_apt_scorer(self) -> bool:
        """Whether there is a scorer, and the judge is asked for plain relevance as that is."""
        return self.scorer is not None and self.is_plain_relevance
