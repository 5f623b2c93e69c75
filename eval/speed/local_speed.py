"""Time a call and peak memory for Flan-T5-large, beside stock transformers in the same run."""

import threading
import time
from functools import partial

import psutil
import torch
import transformers

from eval.common import MODEL, dataset, save
from prp_active import Reranker
from prp_active.judges import LocalJudge
from prp_active.judges.forms import COMPARISON

PROMPTS = 10


def seconds_a_call(run, count):
    started = time.perf_counter()
    result = run()
    return (time.perf_counter() - started) / count, result


def peak_gigabytes(run):
    done, samples = threading.Event(), []

    def watch():
        while not done.wait(0.02):
            samples.append(psutil.Process().memory_info().rss)

    threading.Thread(target=watch).start()
    run()
    done.set()
    return max(samples) / 1e9


@torch.inference_mode()
def rows():
    topics, judge = dataset("dl20", limit=PROMPTS).topics, LocalJudge(MODEL)
    loading, reranker = seconds_a_call(lambda: Reranker(judge, budget=20), 1)
    memory = peak_gigabytes(lambda: reranker.rerank(topics[0].query, topics[0].texts))
    prompts = [
        judge.request(t.query, *(judge.show(t.query, text) for text in t.texts[:2])).texts[0]
        for t in topics
    ]
    # On the model's own thread, as in use: a second OpenMP team would slow it.
    submit = partial(judge.model._worker().submit, judge.model.replies, prompts, COMPARISON)
    ours, replies = seconds_a_call(lambda: submit().result(), PROMPTS)
    logits = torch.tensor([reply.evidence.logit for reply in replies])

    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(MODEL, dtype=torch.float32)
    lead, (a, b) = judge.model.vocabulary.labels[COMPARISON]
    fed = torch.tensor([[0, *lead]])

    def generate(prompt):
        inputs = tokenizer(prompt, return_tensors="pt")
        made = model.generate(
            **inputs,
            decoder_input_ids=fed,
            max_new_tokens=2,
            output_logits=True,
            return_dict_in_generate=True,
        )
        return made.logits[0][0, a] - made.logits[0][0, b]

    generate(prompts[0])
    stock, reference = seconds_a_call(lambda: torch.stack([*map(generate, prompts)]), PROMPTS)
    model = model.to(torch.bfloat16)
    # Emulated bfloat16 takes many seconds a prompt, so there the batch is smaller.
    is_native = torch.cpu._is_avx512_bf16_supported()
    batch = tokenizer(prompts if is_native else prompts[:2], padding=True, return_tensors="pt")
    count = len(batch.input_ids)
    half, _ = seconds_a_call(lambda: model(**batch, decoder_input_ids=fed.repeat(count, 1)), count)
    yield {
        "precision": judge.model.precision,
        "CPU has bfloat16": is_native,
        "prompt tokens": sum(reply.prompt_tokens for reply in replies) / PROMPTS,
        "seconds a call": ours,
        "float32 generate(), seconds": stock,
        "times faster than float32 generate()": stock / ours,
        "times faster than a bfloat16 batch": half / ours,
        "mean logit error": float((logits - reference).abs().mean()),
        "peak GB while reranking": memory,
        "seconds to load": loading,
    }


if __name__ == "__main__":
    save("local_speed", rows())
