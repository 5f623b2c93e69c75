"""Judges behind a chat API or a framework's client."""
