"""Pairs, groups and a cross-encoder on CUDA, beside stock transformers in the same run.

The weights are random and the shapes real, so this checks speed and arithmetic, not ranking.
"""

import asyncio
import statistics
import time
from functools import partial
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch
import transformers

from eval.common import CHAT_MODEL, CROSS_ENCODER, MODEL, dataset, save
from prp_active import Reranker
from prp_active.judges import CrossEncoder, LocalJudge
from prp_active.judges.local import stock
from prp_active.judges.local.model import quick_attention

DEVICE, QUERIES, CLIENTS = "cuda", 9, 16
QWEN_7B = {
    "vocab_size": 152064,
    "hidden_size": 3584,
    "intermediate_size": 18944,
    "num_hidden_layers": 28,
    "num_attention_heads": 28,
    "num_key_value_heads": 4,
}
# The model's class and shape, and whose tokenizer it borrows.
MODELS = {
    "Flan-T5-large": (
        transformers.AutoModelForSeq2SeqLM, transformers.AutoConfig.from_pretrained(MODEL), MODEL
    ),
    "Qwen2.5-7B": (
        transformers.AutoModelForCausalLM, transformers.Qwen2Config(**QWEN_7B), CHAT_MODEL
    ),
}  # fmt: skip
SCORER = (
    transformers.AutoModelForSequenceClassification,
    transformers.AutoConfig.from_pretrained(CROSS_ENCODER),
    CROSS_ENCODER,
)


def write_random(folder, kind, config, tokenizer):
    torch.manual_seed(0)
    with torch.device(DEVICE):
        model = kind.from_config(config, dtype=torch.bfloat16).eval()
    model.save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(tokenizer).save_pretrained(folder)
    return model


def milliseconds(run, *arguments):
    started = time.perf_counter()
    run(*arguments)
    return 1000 * (time.perf_counter() - started)


def a_query(reranker, topics):
    return statistics.median(
        milliseconds(reranker.rerank, t.query, t.texts, t.scores) for t in topics
    )


async def crowd(reranker, topics):
    async def client(share):
        for topic in share:
            await reranker.arerank(topic.query, topic.texts, topic.scores)

    await asyncio.gather(*(client(topics[at::CLIENTS]) for at in range(CLIENTS)))


def queries(judge, topics):
    default = Reranker(judge)
    first, alone, together = topics[:1], topics[1 : 1 + QUERIES], topics[1 + QUERIES :]
    return {
        "a first query, ms": a_query(default, first),
        "the default, ms": a_query(default, alone),
        "10 calls, ms": a_query(Reranker(judge, budget=10), alone),
        "mohajer, ms": a_query(Reranker(judge, strategy="mohajer"), alone),
        "queries a second, 16 clients": (
            1000 * len(together) / milliseconds(asyncio.run, crowd(default, together))
        ),
    }


def set_ups(judge, prior, topics):
    row = {}
    for name, options in {
        "listwise": {"strategy": "listwise"},
        "cross-encoder alone": {"prior": prior, "budget": 0},
        "cross-encoder and pairs": {"prior": prior},
        "cross-encoder and listwise": {"prior": prior, "strategy": "listwise"},
    }.items():
        reranker = Reranker(judge, **options)
        first = reranker.rerank(topics[0].query, topics[0].texts, topics[0].scores)
        row[f"{name}, calls"] = first.calls
        row[f"{name}, ms"] = a_query(reranker, topics[1 : 1 + QUERIES])
    return row


def batches_of(judge, topics, **options):
    """The batches that these queries make, and how many prompts they hold."""
    with patch.object(judge.model, "_forward", wraps=judge.model._forward) as forward:
        a_query(Reranker(judge, **options), topics)
    batches = [call.args for call in forward.call_args_list]
    return batches, sum(len(prompts) for prompts, *_ in batches)


def stock_batch(judge, model):
    return partial(stock.causal if judge.model.vocabulary.is_chat else stock.seq2seq, model)


def group_calls(judge, model, topics):
    batches, count = batches_of(judge, topics, strategy="listwise")

    def run(forward):
        with quick_attention(judge.model.device):
            return [forward(*batch).cpu() for batch in batches]

    row = {}
    for way, forward in ("ours", judge.model._forward), ("stock batch", stock_batch(judge, model)):
        run(forward)
        row[f"{way}, ms a group"] = milliseconds(run, forward) / count
    return row


def calls(judge, model, topics):
    local, row = judge.model, {}
    ours, padded = local._forward, stock_batch(judge, model)
    batches, count = batches_of(judge, topics)

    def margins(forward):
        logits = torch.cat([forward(*batch).float().cpu() for batch in batches])
        return logits[:, 0] - logits[:, 1]

    def one_by_one(prompts, *rest):
        return torch.cat([padded([ids], *rest) for ids in prompts])

    # As in use, these shapes are new to cuDNN.
    row["ours with cuDNN attention, ms a call"] = milliseconds(margins, ours) / count
    with quick_attention(local.device):
        found = {"ours": margins(ours), "stock batch": margins(padded)}
        for way, forward in (("ours", ours), ("stock batch", padded), ("one by one", one_by_one)):
            row[f"{way}, ms a call"] = milliseconds(margins, forward) / count
        model.float()
        exact = margins(padded)
    for way, logits in found.items():
        row[f"{way}, error over the logits' spread"] = float(
            (logits - exact).abs().mean() / exact.std()
        )
    return row


def rows():
    topics = dataset("dl23").topics
    for name, source in MODELS.items():
        # Random weights give the labels no chance, and the judge would wait for a written reply.
        read_logits = patch("prp_active.judges.local.model.LEAST_LABEL_CHANCE", -1)
        with TemporaryDirectory() as folder, TemporaryDirectory() as scorer, read_logits:
            write_random(scorer, *SCORER)
            model, judge = write_random(folder, *source), LocalJudge(folder, device=DEVICE)
            row = queries(judge, topics)
            row |= set_ups(judge, CrossEncoder(scorer, device=DEVICE), topics)
            row |= group_calls(judge, model, topics[-3:]) | calls(judge, model, topics[-3:])
        yield {"shape": name, "device": torch.cuda.get_device_name(), **row}


if __name__ == "__main__":
    save("gpu_speed", rows())
