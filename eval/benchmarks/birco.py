"""BIRCO's test sets, with the authors' instruction and their recorded rankings."""

import io
import pickle
from typing import Any, NamedTuple

import numpy as np

from eval.benchmarks import bm25, pins
from eval.benchmarks.layout import Document, Tree, run_file
from eval.benchmarks.sources import BuildError, Sources


class Task(NamedTuple):
    folder: str
    heading: str
    rankings: dict[str, str]


_RANKINGS = {
    "gpt4-reason": "GPT-4_reason_O",
    "gpt4-score": "GPT-4_score_O",
    "gpt4-subtask": "GPT-4_subtask_O",
    "monot5": "Monot5",
}
_RANKGPT = {"rankgpt4": "Rankgpt_GPT-4", "rankgpt4-instructed": "Rankgpt_GPT-4_O"}
WHATS_THAT_BOOK = Task("wtb", "WhatsThatBook", _RANKINGS | _RANKGPT)
CLINICAL_TRIAL = Task("clinical-trial", "Clinical-Trial", _RANKINGS)


class _DataUnpickler(pickle.Unpickler):
    """A pickle can run any code. These need only NumPy's strings, so all else is refused."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("numpy", "dtype"):
            return np.dtype
        if (module, name) == ("numpy.core.multiarray", "scalar"):
            return lambda dtype, content: np.frombuffer(content, dtype).item()
        raise BuildError(f"a pickle of {pins.BIRCO.name} asks for {module}.{name}, not for data")


def convert(sources: Sources, task: Task) -> Tree:
    def load(path: str) -> Any:
        return _DataUnpickler(io.BytesIO(sources.read(pins.BIRCO, f"{path}.pickle"))).load()

    split = load(f"datasets/{task.folder}/test_set")
    corpus = {key: Document(text) for key, text in split["corpus"].items()}
    qrels = split["qrel"]
    reranked = {}
    for name, file in task.rankings.items():
        orders = load(f"evaluation/ranks/{task.folder}/{file}")
        run = {
            key: {doc: float(len(orders[key]) - at) for at, doc in enumerate(orders[key])}
            for key in split["query"]
        }
        reranked[f"{name}.run"] = run_file(run, name)
    section = sources.text(pins.BIRCO, "README.md").split(f"### {task.heading}:")[1]
    return bm25.candidate_set(corpus, split["query"], qrels, pools=qrels, depth=None) | {
        "instruction.txt": section.strip().partition("\n")[0] + "\n",
        "reranked": reranked,
    }
