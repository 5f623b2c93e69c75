"""How often an excerpt holds the answer's sentence.

The sentence is model-labelled: the one in the relevant chunk that a cross-encoder scores highest.
Run: python -m eval excerpts
"""

import numpy as np
import torch
import transformers

from eval.common import CROSS_ENCODER, MODEL, dataset, save
from prp_active.features.boilerplate import Boilerplate
from prp_active.features.text import sentences
from prp_active.judges import LocalJudge
from prp_active.judges.base import Setting


def excerpts(judge, query, texts, candidates):
    setting = Setting(shared_text=Boilerplate(candidates))
    return [judge.show(query, text, setting) for text in texts]


@torch.inference_mode()
def answers(name):
    """Each query that has an answer among its top 50, that chunk, and its best sentence."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(CROSS_ENCODER)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(CROSS_ENCODER).eval()
    data = dataset(name, depth=50)
    for topic in data.topics:
        grades = [data.qrels[topic.id].get(doc, 0) for doc in topic.doc_ids]
        text = topic.texts[np.argmax(grades)]
        if any(grades) and (found := [one for one in sentences(text) if len(one) > 20]):
            pairs = [topic.query] * len(found), found
            batch = tokenizer(*pairs, padding=True, truncation=True, return_tensors="pt")
            yield topic, text, found[model(**batch).logits.argmax()]


def holds(excerpt, sentence):
    """Whether over four fifths of the sentence's word triples are in the excerpt."""
    words, shown = sentence.split(), " ".join(excerpt.split())
    triples = [" ".join(words[at : at + 3]) for at in range(max(1, len(words) - 2))]
    return np.mean([triple in shown for triple in triples]) > 0.8


def rows():
    for name in ("financebench", "chunking-eval"):
        cases = list(answers(name))
        for tokens in (96, 128, 256):
            judge = LocalJudge(MODEL, passage_tokens=tokens)
            held = [
                holds(*excerpts(judge, topic.query, [text], topic.texts[:20]), sentence)
                for topic, text, sentence in cases
            ]
            yield {"set": name, "queries": len(held), "tokens": tokens, "held": np.mean(held)}


if __name__ == "__main__":
    save("excerpts", rows())
