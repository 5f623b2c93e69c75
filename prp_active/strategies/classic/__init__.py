"""The sorts and tournaments of arXiv 2605.14236."""
