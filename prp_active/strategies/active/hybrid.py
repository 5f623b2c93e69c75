"""`bias-aware`, free to ask whether a single passage is relevant wherever that teaches most."""

from prp_active.strategies.active.bias_aware import BiasAware


class Hybrid(BiasAware):
    """Both kinds of question measure the same worths, and compete by gain per token."""

    ranks_by_ratings = True
