"""How much say labels give the first stage, and a scorer, beside the judge."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy import stats

from prp_active.calibration.labels import LEAST_PAIRS, LabelledPair
from prp_active.features.first_stage import Scorer, checked_scorer_scores
from prp_active.model.arrays import Floats
from prp_active.model.belief import FIRST_STAGE_SHARE
from prp_active.model.first_evidence import SCORER_SHARE
from prp_active.model.inference import Gaussian, Observations, fit_logistic

#: None where the usual share stays, and the finding in plain words.
type Share = tuple[float | None, str]


def of_first_stage(margins: Floats, pairs: Sequence[LabelledPair]) -> Share:
    gaps = (pair.first_stage_gap for pair in pairs)
    rows = np.array([row for row in zip(margins, gaps, strict=True) if row[1] is not None])
    if len(rows) < LEAST_PAIRS:
        return None, "First stage: not measured; that needs labelled queries with their candidates."
    return _share("First stage", rows, FIRST_STAGE_SHARE)


def of_scorer(margins: Floats, pairs: Sequence[LabelledPair], scorer: Scorer) -> Share:
    texts: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for pair in pairs:
        texts[pair.query] |= dict.fromkeys([pair.better, pair.worse])
    scores: dict[str, dict[str, float]] = {}
    for query, some in texts.items():
        given = checked_scorer_scores(scorer(query, [*some]), len(some))
        scores[query] = dict(zip(some, given.tolist(), strict=True))
    gaps = np.array([scores[p.query][p.better] - scores[p.query][p.worse] for p in pairs])
    # A rerank counts a scorer's scores in standard deviations within the query.
    spread = np.sqrt(np.mean([np.var([*each.values()], ddof=1) for each in scores.values()]))
    return _share("Scorer", np.column_stack([margins, gaps / max(spread, 1e-9)]), SCORER_SHARE)


def _share(name: str, rows: Floats, usual: float) -> Share:
    """The weights of the margin and the other's gap that best predict the labels, as a ratio."""
    wins = Observations(rows, np.zeros(len(rows)), np.ones(len(rows)))
    weights, covariance = fit_logistic(Gaussian(np.zeros(2), 4 * np.eye(2)), wins)
    share = float(np.clip(weights[1] / max(weights[0], 1e-3), 0, 3))
    departure = np.array([-usual, 1])
    z = departure @ weights / np.sqrt(departure @ covariance @ departure)
    p_value = float(2 * stats.norm.sf(abs(z)))
    found = f"{name}: the labels give it a share of {share:.2f}, not {usual}"
    if p_value < 0.05:
        return share, f"{found} (p = {p_value:.2g}). This will be used."
    return None, f"{found}, which may be chance (p = {p_value:.2g}). The usual share stays."
