"""What is known of the candidates' worths before any call: the first stage, and a scorer."""

from typing import NamedTuple

import numpy as np

from prp_active.model import kernel
from prp_active.model.arrays import Floats, standardised
from prp_active.model.task import Task


class Weights(NamedTuple):
    """For a unit each of first-stage strength, of support, and of the scorer's score."""

    #: The worth that it predicts, and how surely.
    slopes: Floats
    slope_sds: Floats
    #: The worth that it keeps in the final score, whatever the judge says.
    lasting: Floats
    #: The logits that the first stage keeps for each standard deviation of a decisive lead.
    lead_logits: float


#: The lasting worth of a standard deviation of an apt scorer's scores.
SCORER_SHARE = 1.0
_ALONE = Weights(np.array([0.3, 0.38, 0]), np.array([0.3, 0.25, 0]), np.array([0.1, 0.25, 0]), 1.7)
_WITH_SCORER = Weights(
    np.array([0.1, 0.15, 0.8]), np.array([0.2, 0.2, 0.5]), np.array([0.1, 0.2, SCORER_SHARE]), 0.5
)
# A scorer knows nothing of a criterion, so it has to earn its say.
_WITH_CRITERION = _ALONE._replace(
    slopes=np.array([0.2, 0.25, 0.2]), slope_sds=np.array([0.3, 0.25, 0.5])
)
_SMOOTHING = 0.5
_SCORER_LEAD_LOGITS = 2.2
_LEADERS, _USUAL_LEAD = 20, 0.75


def leads(scores: Floats) -> Floats:
    """The standard deviations by which each stands out among the best 20."""
    scores = standardised(scores)
    leaders = np.sort(scores)[-_LEADERS:]
    spread = leaders.std(ddof=1) if len(leaders) > 1 else 0
    return np.asarray((scores - leaders.mean()) / max(spread, 1e-9)).clip(0)


def decisive(lead: Floats) -> Floats:
    return (lead - _USUAL_LEAD).clip(0)


def scorers_lead(task: Task, size: int) -> Floats:
    """In logits. Like the first stage's, it holds against an unsure judge."""
    if task.scorer is None:
        return np.zeros(size)
    return _SCORER_LEAD_LOGITS * decisive(leads(task.scorer[:size]))


def features(task: Task, cosines: Floats, neighbours: Floats, feedback: bool) -> Floats:
    """A row a candidate, in the order of `Weights`."""
    size = len(cosines)
    strength = standardised(task.strength[:size])
    scorer = np.zeros(size) if task.scorer is None else standardised(task.scorer[:size])
    leaders = strength if task.scorer is None else standardised(strength + scorer)
    support = kernel.support(cosines, leaders) * feedback
    return np.column_stack([strength, support, scorer + _SMOOTHING * neighbours @ scorer])


def weights(task: Task) -> Weights:
    if task.scorer is None:
        return _ALONE
    return _WITH_SCORER if task.has_apt_scorer else _WITH_CRITERION
