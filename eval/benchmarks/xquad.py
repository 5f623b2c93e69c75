"""XQuAD: a sample of its questions in one language, against all its paragraphs in one language."""

import random
import re
from itertools import pairwise
from typing import Any

from eval.benchmarks import bm25, pins
from eval.benchmarks.layout import Document, Tree
from eval.benchmarks.sources import Sources

QUESTIONS = 200


def _bigrams(text: str) -> list[str]:
    return [first + second for first, second in pairwise(re.sub(r"\W", "", text.lower()))]


def _paragraphs(sources: Sources, language: str) -> dict[str, Any]:
    articles = sources.json(pins.XQUAD, f"xquad.{language}.json")["data"]
    paragraphs = (each for article in articles for each in article["paragraphs"])
    return {f"p{at}": paragraph for at, paragraph in enumerate(paragraphs)}


def convert(sources: Sources, asked_in: str, written_in: str) -> Tree:
    written = _paragraphs(sources, written_in)
    questions = {
        question["id"]: (question["question"], key)
        for key, paragraph in _paragraphs(sources, asked_in).items()
        for question in paragraph["qas"]
    }
    chosen = random.Random(0).sample(sorted(questions), QUESTIONS)
    sample = [key for key in questions if key in chosen]
    return bm25.candidate_set(
        {
            key: Document(paragraph["context"].lstrip("\ufeff"))
            for key, paragraph in written.items()
        },
        {key: questions[key][0] for key in sample},
        {key: {questions[key][1]: 1} for key in sample},
        analyze=_bigrams if written_in == "zh" else bm25.english,
    )
