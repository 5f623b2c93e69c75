"""Runs one query: plans its rounds, sends them within its budgets, and builds its result."""
