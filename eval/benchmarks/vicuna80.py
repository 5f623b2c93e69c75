"""Vicuna's 80 questions with five answers each, and four models' and people's pairwise verdicts."""

import re
from collections.abc import Iterator

from eval.benchmarks import pins
from eval.benchmarks.layout import Tree, json_lines, table
from eval.benchmarks.sources import Sources

FOLDER = "data/vicuna80"
MODELS = ("bard", "claude", "gpt35", "gpt4", "vicuna-13b")
JUDGES = ("bard", "claude", "gpt35", "gpt4", "human")
_PAIR = re.compile("answer_({0})-vs-answer_({0})-".format("|".join(MODELS)))


def _verdicts(sources: Sources) -> Iterator[tuple[object, ...]]:
    for judge in JUDGES:
        folder = f"{FOLDER}/ratings-{judge}"
        for name in sources.names(pins.PRD, folder):
            if pair := _PAIR.match(name):
                for row in sources.json_lines(pins.PRD, f"{folder}/{name}"):
                    yield judge, row["question_id"], *pair.groups(), row["score"]


def convert(sources: Sources) -> Tree:
    questions = sources.json_lines(pins.PRD, f"{FOLDER}/prompts/vicuna_questions.jsonl")
    return {
        "questions.jsonl": json_lines(
            {"question": row["question_id"], "text": row["text"]} for row in questions
        ),
        "answers.jsonl": json_lines(
            {"question": row["question_id"], "model": model, "text": row["text"]}
            for model in MODELS
            for row in sources.json_lines(pins.PRD, f"{FOLDER}/generations/answer_{model}.jsonl")
        ),
        "verdicts.tsv": table("judge question first second score", _verdicts(sources)),
    }
