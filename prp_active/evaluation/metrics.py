"""Scores for each query, and how sure their means are."""

import ast
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from prp_active.errors import needs_extra
from prp_active.evaluation.data import Qrels
from prp_active.model.arrays import Floats

with needs_extra("eval"):
    import ir_measures

# Each query's document ids, best first.
type Rankings = Mapping[str, Sequence[str]]
_RESAMPLES = 5000


class Interval(NamedTuple):
    """A mean over queries, and its 95% bootstrap interval."""

    mean: float
    low: float
    high: float


def parse_measure(name: str) -> Any:
    try:
        spelled = name.strip().replace("NDCG", "nDCG").replace("ndcg", "nDCG")
        measure = _measure(ast.parse(spelled, mode="eval").body)
        measure.validate_params()
    except (SyntaxError, ValueError, AssertionError, KeyError) as error:
        raise ValueError(
            f"unknown measure {name!r} ({error}); try nDCG@10 or RR(rel=2)@10"
        ) from None
    return measure


def _measure(node: ast.expr) -> Any:
    # ir_measures' own parser needs `ast.Num`, which Python 3.14 lacks.
    match node:
        case ast.Name(name) if name in ir_measures.measures.registry:
            return ir_measures.measures.registry[name]
        case ast.Call(measure, [], keywords):
            parameters = {str(each.arg): ast.literal_eval(each.value) for each in keywords}
            return _measure(measure)(**parameters)
        case ast.BinOp(measure, ast.MatMult(), cutoff):
            return _measure(measure) @ ast.literal_eval(cutoff)
    raise ValueError(f"ir_measures has no {ast.unparse(node)}")


def per_query(measure: Any, qrels: Qrels, rankings: Rankings) -> Floats:
    """In the qrels' order. A query with no candidates scores 0."""
    # Scores come from ranks, since ir_measures breaks ties by document id.
    run = {
        key: {doc: -float(at) for at, doc in enumerate(docs)}
        for key, docs in rankings.items()
        if docs
    }
    found = {each.query_id: each.value for each in ir_measures.iter_calc([measure], qrels, run)}
    return np.array([found.get(key, 0.0) for key in qrels])


def expected(measure: Any, versions: Sequence[Qrels], rankings: Rankings) -> Floats:
    """Each query's value, averaged over several versions of the same queries' qrels."""
    depth = depth_of([measure])
    leaders = {key: docs[:depth] for key, docs in rankings.items()}
    return np.asarray(np.mean([per_query(measure, qrels, leaders) for qrels in versions], 0))


def depth_of(measures: Sequence[Any]) -> int | None:
    """How far down a ranking these look. None is all the way."""
    cutoffs: list[Any] = [
        None if measure.params.get("judged_only") else measure.params.get("cutoff")
        for measure in measures
    ]
    return None if None in cutoffs else max(cutoffs)


def interval(values: Floats) -> Interval:
    mean = float(values.mean())
    if len(values) < 2:
        return Interval(mean, mean, mean)
    rng = np.random.default_rng(0)
    low, high = stats.bootstrap(
        (values,), np.mean, n_resamples=_RESAMPLES, batch=100, method="percentile", rng=rng
    ).confidence_interval
    return Interval(mean, float(low), float(high))


def paired_p_value(gains: Floats) -> float:
    """Two-sided t-test that the mean gain is zero."""
    if len(gains) < 2 or not gains.any():
        return 1.0
    if np.ptp(gains) < 1e-12:  # With no spread the statistic is infinite, and SciPy warns.
        return float(abs(gains.mean()) < 1e-12)
    return float(stats.ttest_1samp(gains, 0).pvalue)
