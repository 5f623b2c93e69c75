"""How good the rankings are, and for how many calls."""
