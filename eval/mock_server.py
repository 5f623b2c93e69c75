"""An OpenAI-style server on loopback, with any delay and any fault. The tests use it too.

By default it prefers the passage with the larger "worth=N", or else the longer one.
"""

import asyncio
import json
import math
import os
import re
import threading
import time
from collections import deque
from typing import NamedTuple
from unittest import mock

DROP, HANG = "drop", "hang"


class Http(NamedTuple):
    status: int
    body: object
    headers: tuple = ()
    #: Seconds, in place of the server's own delay.
    delay: float | None = None


class Body(dict):
    """A request's JSON, with the path that it was sent to."""

    path = ""


def error(status, message="failed", code=None, **headers):
    named = tuple((name.replace("_", "-"), value) for name, value in headers.items())
    return Http(status, {"error": {"message": message, "code": code}}, named)


def worth(text):
    found = re.search(r"worth=(-?[\d.]+\d|-?\d)", text)
    return float(found[1]) if found else len(text) / 200


def margin(request):
    prompt = request["messages"][-1]["content"]
    if "Passage B:" not in prompt:
        return worth(prompt)
    first, second = prompt.split("Passage A:")[1].split("Passage B:")
    return worth(first) - worth(second.split("\n")[0])


def completion(request, text, alternatives=None, finish="stop"):
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": text},
        "finish_reason": finish,
    }
    if alternatives:
        listed = [{"token": token, "logprob": logprob} for token, logprob in alternatives]
        choice["logprobs"] = {"content": [{**listed[0], "top_logprobs": listed}]}
    tokens = sum(len(str(message["content"])) for message in request["messages"]) // 4
    usage = {"prompt_tokens": tokens, "completion_tokens": 1, "total_tokens": tokens + 1}
    fields = {"id": "mock", "object": "chat.completion", "created": 0, "model": "mock"}
    return Http(200, {**fields, "choices": [choice], "usage": usage})


def rank_group(request, passages):
    worths = {letter: worth(text) for letter, text in passages}
    order = sorted(worths, key=lambda letter: -worths[letter])
    if not request.get("logprobs"):
        return completion(request, " > ".join(order))
    logits = {letter: max(worths[letter] - worths[order[0]], -200) for letter in order}
    total = math.log(sum(map(math.exp, logits.values())))
    listed = [(letter, logit - total) for letter, logit in logits.items()]
    return completion(request, order[0], listed[: request.get("top_logprobs")], "length")


def judge(request):
    passages = re.findall(r"^Passage ([A-Z]): (.*)", request["messages"][-1]["content"], re.M)
    if len(passages) > 2:
        return rank_group(request, passages)
    z = max(-20, min(20, margin(request)))
    labels = "AB" if "Passage B:" in request["messages"][-1]["content"] else ("Yes", "No")
    chances = [(labels[0], -math.log1p(math.exp(-z))), (labels[1], -math.log1p(math.exp(z)))]
    if not request.get("logprobs"):
        return completion(request, labels[z < 0])
    return completion(request, labels[z < 0], chances[:: -1 if z < 0 else 1], "length")


class RateLimited:
    """Answers `rate` requests a second, and refuses the rest at once.

    It counts in a token bucket, or in a fixed or a sliding window. It `tells` the client
    "nothing", or the "wait" in whole seconds, or its "quota" in OpenAI's headers.
    """

    def __init__(self, rate, kind="sliding", tells="wait", respond=judge, clock=time.monotonic):
        self.rate, self.kind, self.tells = rate, kind, tells
        self.respond, self.clock = respond, clock
        self.refused, self._times, self._empty_at = 0, deque(), -math.inf

    def _state(self, now):
        """The requests left, the seconds until there is one, and until all are back."""
        if self.kind == "bucket":
            owed = max(0, self._empty_at - now)
            return int(self.rate * (1 - owed) + 1e-9), owed - 1 + 1 / self.rate, owed
        start = math.floor(now) if self.kind == "fixed" else now - 1
        while self._times and self._times[0] < start:
            self._times.popleft()
        ends = [start + 1] if self.kind == "fixed" else [at + 1 for at in self._times] or [now]
        return self.rate - len(self._times), ends[0] - now, ends[-1] - now

    def __call__(self, request):
        now = self.clock()
        left, wait, _ = self._state(now)
        if left < 1:
            self.refused += 1
            told = {} if self.tells == "nothing" else {"retry_after": math.ceil(wait)}
            return error(429, "Rate limit reached", **told)._replace(delay=0)
        self._empty_at = max(self._empty_at, now) + 1 / self.rate
        if self.kind != "bucket":
            self._times.append(now)
        reply, (left, _, reset) = self.respond(request), self._state(now)
        if self.tells != "quota" or reply in (DROP, HANG):
            return reply
        quota = {"limit": self.rate, "remaining": left, "reset": f"{math.ceil(reset * 1000)}ms"}
        headers = tuple((f"x-ratelimit-{name}-requests", value) for name, value in quota.items())
        return reply._replace(headers=reply.headers + headers)


class MockServer:
    """`respond(request)` returns an `Http`, DROP or HANG. It works on `workers` at a time."""

    def __init__(self, respond=judge, delay=0.0, keeps_requests=True, workers=10**6):
        self.respond, self.delay, self.keeps_requests = respond, delay, keeps_requests
        self._workers = asyncio.Semaphore(workers)
        self.requests, self.heads = [], []
        self.in_flight = self.most_in_flight = 0

    def __enter__(self):
        self._ready = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve()], daemon=True)
        self._thread.start()
        self._ready.wait()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    def as_default(self):
        """A context in which "openai:MODEL" means this server."""
        return mock.patch.dict(os.environ, OPENAI_BASE_URL=self.url, OPENAI_API_KEY="unused")

    async def _serve(self):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._connection, "127.0.0.1", 0, backlog=2048)
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        self._ready.set()
        await self._stop.wait()
        server.close()

    async def _connection(self, reader, writer):
        try:
            while await self._exchange(reader, writer):
                pass
        except asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError:
            pass
        finally:
            writer.close()

    async def _work(self, seconds):
        async with self._workers:
            await asyncio.sleep(self.delay if seconds is None else seconds)

    async def _exchange(self, reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        length = int(re.search(r"content-length: (\d+)", head, re.IGNORECASE)[1])
        request = Body(json.loads(await reader.readexactly(length)))
        request.path = head.split()[1]
        if self.keeps_requests:
            self.requests.append(request)
            self.heads.append(head)
        reply = self.respond(request)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            await (reader.read() if reply == HANG else self._work(getattr(reply, "delay", None)))
        finally:
            self.in_flight -= 1
        if reply in (DROP, HANG):
            return False
        is_page = isinstance(reply.body, str)
        body = (reply.body if is_page else json.dumps(reply.body)).encode()
        kind = "text/html" if is_page else "application/json"
        headers = [("content-type", kind), ("content-length", len(body)), *reply.headers]
        lines = [f"HTTP/1.1 {reply.status} X", *(f"{name}: {value}" for name, value in headers)]
        writer.write("\r\n".join([*lines, "", ""]).encode() + body)
        return True
