"""LLMFAO: pairs of models' answers, judged by GPT-4, GPT-3.5 and crowd workers."""

from eval.benchmarks import pins
from eval.benchmarks.layout import Tree, json_lines
from eval.benchmarks.sources import Sources

COPIED = (
    "prompts.jsonl",
    "crowd-comparisons.csv",
    "gpt3-crowd-comparisons.csv",
    "gpt4-crowd-comparisons.csv",
)


def convert(sources: Sources) -> Tree:
    answers = json_lines(
        {field: row[field] for field in ("prompt", "model", "name", "result")}
        for row in sources.json_lines(pins.LLMFAO, "results.jsonl")
    )
    return {"answers.jsonl": answers, **{name: sources.read(pins.LLMFAO, name) for name in COPIED}}
