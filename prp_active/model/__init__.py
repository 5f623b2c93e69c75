"""The model of a judge, and inference in it. Numbers only."""
