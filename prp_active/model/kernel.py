"""What the candidates' similarities say about their worths before any call."""

import numpy as np

from prp_active.model.arrays import Floats

# Near-copies vouch for each other no more than passages on one topic do.
_LARGEST_VOUCHING_COSINE = 0.4
_LEADER_EMPHASIS = 0.7
_LEAST_SUPPORT_SPREAD = 0.002
_LEAST_NEIGHBOURHOOD = 0.05
_HALF_TRUSTED_SIZE = 30


def correlations(cosines: Floats) -> Floats:
    """Two passages are alike if they resemble the same others, even with few words in common.

    The kernel is (JKJ)^2 scaled to a unit diagonal, for cosines K and the centring matrix J.
    """
    centred = cosines - cosines.mean(0) - cosines.mean(1)[:, None] + cosines.mean()
    products = centred @ centred
    lengths = np.sqrt(products.diagonal().clip(1e-9))
    return np.asarray(products / lengths / lengths[:, None])


def neighbour_weights(cosines: Floats) -> Floats:
    """Each row averages over the passages that resemble one, and sums to less if few do.

    weight[i, j] = K[i, j]^2 / (sum over l != i of K[i, l]^2 + a constant), for capped cosines K.
    """
    weights = cosines.clip(0, _LARGEST_VOUCHING_COSINE) ** 2
    np.fill_diagonal(weights, 0)
    return np.asarray(weights / (weights.sum(1, keepdims=True) + _LEAST_NEIGHBOURHOOD))


def support(cosines: Floats, strength: Floats) -> Floats:
    """How much each passage resembles the first stage's leaders: pseudo-relevance feedback.

    support[i] ~ sum over j != i of (K[i, j] - mean K) (exp(emphasis strength[j]) - 1), for capped
    cosines K. It is standardised, and shrunk on a short list.
    """
    size = len(cosines)
    if size < 2:
        return np.zeros(size)
    others = ~np.eye(size, dtype=bool)
    capped = np.minimum(cosines, _LARGEST_VOUCHING_COSINE)
    votes = np.expm1(_LEADER_EMPHASIS * strength)
    total = ((capped - capped[others].mean()) * others) @ votes / (np.abs(votes).sum() + 1e-9)
    standardised = (total - total.mean()) / (total.std() + _LEAST_SUPPORT_SPREAD)
    return np.asarray(standardised * size / (size + _HALF_TRUSTED_SIZE))
