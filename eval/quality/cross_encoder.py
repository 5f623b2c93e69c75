"""A supervised cross-encoder on the live suites' sets.

`alone` needs no judge. `refined` makes the cross-encoder the first stage for ten live calls.
"""

import time
from dataclasses import replace
from functools import partial

import torch
import transformers

from eval.common import dataset, run_suite
from eval.quality.defaults import SETS
from eval.quality.live import DL, live_rows
from prp_active.judges.local.model import best_device, quick_attention

NAME, BATCH, DEVICE = "cross-encoder/ms-marco-MiniLM-L6-v2", 10, best_device()
tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
model = transformers.AutoModelForSequenceClassification.from_pretrained(NAME, dtype=torch.float32)
model.to(DEVICE)


@torch.inference_mode()
def rescored(topic):
    by_length, found = sorted(topic.texts, key=len), {}
    for batch in (by_length[at : at + BATCH] for at in range(0, len(by_length), BATCH)):
        inputs = tokenizer(
            [topic.query] * len(batch), batch, truncation=True, padding=True, return_tensors="pt"
        )
        found |= zip(batch, model(**inputs.to(DEVICE)).logits[:, 0].tolist(), strict=True)
    order = sorted(range(len(topic.texts)), key=lambda at: -found[topic.texts[at]])
    return replace(
        topic,
        doc_ids=[topic.doc_ids[at] for at in order],
        texts=[topic.texts[at] for at in order],
        scores=[found[topic.texts[at]] for at in order],
    )


def rows(sets, budget):
    for data in (dataset(*each) for each in sets):
        started = time.perf_counter()
        with quick_attention(model.device):
            topics = [*map(rescored, data.topics)]
        timing = {f"its seconds a query, {DEVICE}": (time.perf_counter() - started) / len(topics)}
        data = replace(data, topics=topics, first_stage=f"cross-encoder on {data.first_stage}")
        yield from (row | timing for row in live_rows([data], ["bias-aware"], [budget]))


SUITES = {
    "alone": partial(rows, [*DL, *SETS.values()], 0),
    "refined": partial(rows, DL[:1], 10),
}

if __name__ == "__main__":
    run_suite("cross_encoder", SUITES)
