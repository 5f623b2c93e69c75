"""A local model's batches under a deadline, and chat models whose next token is no verdict."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch
from support import SMALL_CHAT

from prp_active.evidence import Evidence
from prp_active.judges import LocalJudge, Reply, Request
from prp_active.judges.forms import COMPARISON
from prp_active.judges.local.batching import Batcher
from prp_active.runtime.deadline import Deadline


@pytest.mark.parametrize(("timeout", "in_time"), [(8.5, 8), (None, 17)])
def test_batches_fit_the_time_that_is_left(monkeypatch, timeout, in_time):
    clock, batches = SimpleNamespace(now=0), []
    for module in ("runtime.deadline", "judges.local.batching"):
        monkeypatch.setattr(
            f"prp_active.{module}.time", SimpleNamespace(monotonic=lambda: clock.now)
        )

    def replies(prompts, form):
        clock.now += len(prompts)
        batches.append((clock.now, len(prompts)))
        return [Reply(None)] * len(prompts)

    async def one_round(batcher, worker):
        with Deadline(timeout).in_force():
            request = Request(("a prompt",), COMPARISON)
            await asyncio.gather(*(batcher.answer(request, worker, replies) for _ in range(17)))

    with ThreadPoolExecutor(1) as worker:
        asyncio.run(one_round(Batcher(20), worker))
    assert sum(size for ended, size in batches if ended <= (timeout or 17)) == in_time
    assert timeout or len(batches) == 1


@pytest.fixture(scope="module")
def chat():
    return LocalJudge(SMALL_CHAT, precision="float32")


def ask(chat):
    (prompt,) = chat.request("pumps", "Cats purr.", "Pumps move water.").texts
    return chat.model.replies([prompt], COMPARISON)[0]


def test_a_thought_that_the_template_opens_is_closed(chat, monkeypatch):
    tokenizer, read = chat.model.vocabulary._tokenizer, []
    opening = "{% if add_generation_prompt %}{{ '<think>\\n' }}{% endif %}"
    monkeypatch.setattr(tokenizer, "chat_template", tokenizer.chat_template + opening)
    likely = torch.tensor([[-0.1, -3.0]])
    monkeypatch.setattr(chat.model, "_forward", lambda inputs, *_: read.extend(inputs) or likely)
    assert ask(chat).evidence == pytest.approx((2.9, 0))
    assert tokenizer.decode(read[0]).endswith("<think>\n\n</think>\n\nPassage")


def test_unlikely_labels_give_way_to_the_text(chat, monkeypatch):
    said = chat.model.vocabulary._tokenizer.encode("The answer is B.")
    monkeypatch.setattr(chat.model, "_forward", lambda *_: torch.tensor([[-6.5, -9.0]]))
    monkeypatch.setattr(
        chat.model._chat._model,
        "generate",
        lambda prompt, **_: torch.cat([prompt, torch.tensor([said])], 1),
    )
    reply = ask(chat)
    assert (reply.evidence, reply.completion_tokens) == (Evidence.verdict(False), len(said))
