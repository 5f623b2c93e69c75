"""The experiments behind the figures in docs/. `python -m eval` lists them."""
