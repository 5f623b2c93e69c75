"""What happens under faults, limits, budgets and hostile passages."""
