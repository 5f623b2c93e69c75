"""Queues a model's requests, and answers them in batches that fit their deadlines."""

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from typing import NamedTuple

from prp_active.judges.base import Reply, Request
from prp_active.judges.forms import Form
from prp_active.runtime.deadline import Deadline
from prp_active.runtime.fair_queue import FairQueue

# (prompts, form) -> replies
type Answerer = Callable[[Sequence[str], Form], list[Reply]]
# A batch is answered whole or not at all, and its time is only an estimate.
_SHARE_OF_TIME_LEFT = 0.5


class _Waiting(NamedTuple):
    request: Request
    reply: Future[Reply]
    deadline: Deadline


class Batcher:
    def __init__(self, most: int) -> None:
        self._most = most
        self._waiting: FairQueue[_Waiting] = FairQueue()
        self._seconds_a_character: float | None = None

    async def answer(self, request: Request, worker: Executor, replies: Answerer) -> Reply:
        waiting = _Waiting(request, Future(), Deadline.current())
        self._waiting.push(waiting.deadline, waiting)
        # Deferred, so that the rest of this round is queued before a batch is taken.
        asyncio.get_running_loop().call_soon(worker.submit, self._answer_batch, replies)
        return await asyncio.wrap_future(waiting.reply)

    def _answer_batch(self, replies: Answerer) -> None:
        batch = self._take_batch()
        for form in {each.request.form for each in batch}:
            alike = [each for each in batch if each.request.form == form]
            prompts, started = [each.request.texts[0] for each in alike], time.monotonic()
            try:
                results = replies(prompts, form)
            except Exception as error:
                for each in alike:
                    each.reply.set_exception(error)
                continue
            self._seconds_a_character = (time.monotonic() - started) / sum(map(len, prompts))
            for each, result in zip(alike, results, strict=True):
                each.reply.set_result(result)

    def _take_batch(self) -> list[_Waiting]:
        batch: list[_Waiting] = []
        while self._waiting and len(batch) < self._most:
            if batch and not self._fits([*batch, self._waiting.peek()]):
                break
            if (waiting := self._waiting.pop()).reply.set_running_or_notify_cancel():
                batch.append(waiting)
        return batch

    def _fits(self, batch: list[_Waiting]) -> bool:
        left = min(each.deadline.seconds_left for each in batch)
        if self._seconds_a_character is None:
            return left == float("inf")
        characters = sum(len(each.request.texts[0]) for each in batch)
        return characters * self._seconds_a_character <= _SHARE_OF_TIME_LEFT * left
