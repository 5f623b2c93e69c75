"""Strategies that choose each question from a posterior: ours, and arXiv 2607.02104's."""
