"""The local judge on CUDA, beside stock transformers in the same run.

The weights are random and the shapes real, so this checks speed and arithmetic, not ranking.
"""

import asyncio
import statistics
import time
from functools import partial
from tempfile import TemporaryDirectory

import torch
import transformers

from eval.common import CHAT_MODEL, MODEL, dataset, save
from prp_active import Reranker
from prp_active.judges import LocalJudge
from prp_active.judges.local import stock
from prp_active.judges.local.model import quick_attention

QUERIES, CLIENTS = 9, 16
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


def write_random(folder, kind, config, tokenizer):
    torch.manual_seed(0)
    with torch.device("cuda"):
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
        "50 calls, ms": a_query(default, alone),
        "10 calls, ms": a_query(Reranker(judge, budget=10), alone),
        "mohajer, ms": a_query(Reranker(judge, strategy="mohajer"), alone),
        "queries a second, 16 clients": (
            1000 * len(together) / milliseconds(asyncio.run, crowd(default, together))
        ),
    }


def calls(judge, model, topics):
    local, batches, row = judge.model, [], {}
    ours = local._forward
    padded = partial(stock.causal if local.vocabulary.is_chat else stock.seq2seq, model)
    local._forward = lambda *batch: batches.append(batch) or ours(*batch)
    a_query(Reranker(judge), topics)
    count = sum(len(prompts) for prompts, *_ in batches)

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
        with TemporaryDirectory() as folder:
            model, judge = write_random(folder, *source), LocalJudge(folder, device="cuda")
            row = queries(judge, topics) | calls(judge, model, topics[-3:])
        yield {"shape": name, "device": torch.cuda.get_device_name(), **row}


if __name__ == "__main__":
    save("gpu_speed", rows())
