"""A Flan-T5-large call on a CPU, beside CTranslate2's int8 at its best batch size, in turns.

It needs `pip install ctranslate2`.
`avx2` emulates a CPU without VNNI or bfloat16, by holding both sides to AVX2. CTranslate2 is given
tokens and scores one label, while our time includes tokenising and all the labels.
"""

import os
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context

from eval.common import MODEL, dataset, run_suite
from prp_active.engine.cache import default_cache_path
from prp_active.judges import LocalJudge

TURNS = 3
# Passages a prompt, and prompts a round.
ROUNDS = {"pairs": (2, 8), "groups": (5, 2)}
AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "CT2_FORCE_CPU_ISA": "AVX2",
}


def timed(threads, run, *arguments, **options):
    # One thread's CPU time leaves out other programs. Several threads need an idle machine.
    clock = time.process_time if threads == 1 else time.perf_counter
    started = clock()
    run(*arguments, **options)
    return clock() - started


@cache
def translator(threads):
    import ctranslate2

    converted = default_cache_path().parent / "ctranslate2" / MODEL
    if not (converted / "model.bin").exists():
        converter = ctranslate2.converters.TransformersConverter(MODEL)
        converter.convert(str(converted), quantization="int8", force=True)
    return ctranslate2.Translator(str(converted), compute_type="int8", intra_threads=threads)


def time_peer(threads, sources, targets, batch):
    return timed(threads, translator(threads).score_batch, sources, targets, max_batch_size=batch)


def seconds_in_turns(ways):
    """Each way's median time. Taking turns spreads a change in the machine's load over all."""
    turns = [{way: submit().result() for way, submit in ways.items()} for _ in range(TURNS)]
    return {way: statistics.median(turn[way] for turn in turns) for way in ways}


def rows(environment):
    # The libraries read these when they are imported.
    os.environ.update(environment)
    # Two OpenMP teams in one process halve the speed of both.
    with ProcessPoolExecutor(1, get_context("spawn")) as peer:
        yield from rows_beside(peer)


def rows_beside(peer):
    import torch
    import transformers

    threads, judge = torch.get_num_threads(), LocalJudge(MODEL, device="cpu")
    peer.submit(time_peer, threads, [["</s>"]], [["</s>"]], 1)  # It loads while ours does.
    spell = transformers.AutoTokenizer.from_pretrained(MODEL).convert_ids_to_tokens
    model = judge.model
    for name, (size, count) in ROUNDS.items():
        form = judge.form_for(size)
        prompts = [
            judge.request(t.query, *(judge.show(t.query, text) for text in t.texts[:size])).texts[0]
            for t in dataset("dl20", limit=count).topics
        ]
        sources = [*map(spell, model.vocabulary.encode(prompts, form))]
        lead, labels = model.vocabulary.labels[form]
        targets = [spell([*lead, labels[0]])] * count
        batches = [batch for batch in (1, 2, 4, 8) if batch <= count]
        ours = partial(model._worker().submit, timed, threads, model.replies, prompts, form)
        theirs = partial(peer.submit, time_peer, threads, sources, targets)
        seconds = seconds_in_turns({"ours": ours} | {n: partial(theirs, n) for n in batches})
        best = min(batches, key=seconds.get)
        yield {
            "prompts": name,
            "prompt tokens": sum(map(len, sources)) / count,
            "instructions": torch.backends.cpu.get_cpu_capability(),
            "threads": threads,
            "clock": "CPU time" if threads == 1 else "wall",
            "ours, seconds a call": seconds["ours"] / count,
            "CTranslate2, seconds a call": seconds[best] / count,
            "its best batch size": best,
            "times faster": seconds[best] / seconds["ours"],
        }


SUITES = {"native": partial(rows, {}), "avx2": partial(rows, AVX2)}

if __name__ == "__main__":
    run_suite("ctranslate2_speed", SUITES)
