"""Builds the benchmark folder from public sources. See docs/reproducing.md."""
