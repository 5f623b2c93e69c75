"""The routes, and what guards them: the key, the queue and the limits on a request."""

import asyncio
import hmac
import json
from collections.abc import Coroutine
from dataclasses import asdict
from functools import partial
from typing import Any

from prp_active import runtime
from prp_active.engine.events import Listener
from prp_active.engine.options import Options
from prp_active.errors import JudgeError, check_count, needs_extra
from prp_active.reranker import CallOptions, Reranker
from prp_active.runtime.deadline import waits_for_threads
from prp_active.server.metrics import Metrics
from prp_active.server.rerank_format import RerankRequest

with needs_extra("server"):
    from fastapi import FastAPI, HTTPException, Request, Response

MOST_BODY_BYTES = 10_000_000
_RETRY_SOON = {"Retry-After": "1"}
_LEAST_CEILING = 100
_BODY_SECONDS = 30
_CLIENT_GONE = 499


class _Uploads:
    """Bodies that are still arriving. Only their bytes count, so stalled ones bar nobody."""

    def __init__(self, most_bytes: int) -> None:
        self._room = most_bytes

    async def read(self, request: Request) -> bytearray:
        too_large = HTTPException(413, f"the body is over {MOST_BODY_BYTES:,} bytes")
        if int(request.headers.get("content-length", 0)) > MOST_BODY_BYTES:
            raise too_large
        body, has_more = bytearray(), True
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                while has_more:
                    message = await request.receive()
                    if message["type"] == "http.disconnect":
                        raise HTTPException(_CLIENT_GONE, "the client left")
                    body += (part := message.get("body", b""))
                    self._room -= len(part)
                    has_more = message.get("more_body", False)
                    if len(body) > MOST_BODY_BYTES:
                        raise too_large
                    if has_more and self._room < 0:
                        raise HTTPException(429, "too many uploads are under way", _RETRY_SOON)
        except TimeoutError:
            raise HTTPException(408, f"the body took over {_BODY_SECONDS} s to arrive") from None
        finally:
            self._room += len(body)
        return body


def create_app(reranker: Reranker, *, api_key: str | None = None, max_queue: int = 64) -> FastAPI:
    """The endpoint as an ASGI application. `max_queue` requests are in hand at most.

    With an `api_key`, every route but /health needs it as a bearer token.
    """
    check_count("max_queue", max_queue, 1)
    app = FastAPI(title="prp-active", openapi_url=None)
    queue, uploads = asyncio.Semaphore(max_queue), _Uploads(max_queue * MOST_BODY_BYTES)
    metrics = Metrics()

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/metrics")
    def metrics_page(request: Request) -> Response:
        _authorise(request, api_key)
        return metrics.page()

    async def rerank(request: Request) -> Response:
        return await metrics.measured(partial(admit, request))

    async def admit(request: Request) -> Response:
        _authorise(request, api_key)
        body = await uploads.read(request)
        if queue.locked():
            raise HTTPException(429, f"{max_queue} requests are in hand", _RETRY_SOON)
        async with queue:
            with metrics.queue.track_inprogress():
                return await _unless_gone(request, _rerank(reranker, body, metrics.note))

    for path in ("/rerank", "/v1/rerank", "/v2/rerank"):
        app.post(path)(rerank)
    return app


async def _unless_gone(request: Request, answer: Coroutine[Any, Any, Response]) -> Response:
    waits_for_threads.set(True)
    work = asyncio.create_task(answer)
    # With the body read, the next message can only be the client's leaving.
    gone = asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([work, gone], return_when=asyncio.FIRST_COMPLETED)
        return work.result() if work.done() else Response(status_code=_CLIENT_GONE)
    finally:
        work.cancel()
        gone.cancel()
        # Its thread may take a moment to stop, and keeps its place until then.
        await asyncio.gather(work, return_exceptions=True)


def _authorise(request: Request, api_key: str | None) -> None:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    is_right = hmac.compare_digest(given.encode("latin-1"), (api_key or "").encode())
    if api_key and not (is_right and scheme.lower() == "bearer"):
        raise HTTPException(
            401, "send the API key as a bearer token", {"WWW-Authenticate": "Bearer"}
        )
    # Any web page can make a browser post to loopback, and would spend the judge's calls.
    if not api_key and "origin" in request.headers:
        raise HTTPException(403, "requests from web pages need a server with an API key")


async def _rerank(reranker: Reranker, body: bytearray, on_event: Listener) -> Response:
    try:
        request = RerankRequest.parse(body)
        query, passages = request.query, request.passages()
        call = _call_options(request, len(passages), reranker.options)
    except ValueError as error:
        raise HTTPException(422, str(error)) from None
    try:
        if request.dry_run:
            estimate = partial(reranker.estimate, query, passages, **call)
            reply = json.dumps(asdict(await runtime.blocking_call(estimate, None))).encode()
        else:
            call["on_event"] = on_event
            reply = request.reply(await reranker.arerank(query, passages, **call))
    except ValueError as error:
        raise HTTPException(422, str(error).replace("texts[", f"{request.field}[")) from None
    except JudgeError as error:
        raise HTTPException(502, str(error)) from None
    return Response(reply, media_type="application/json")


def _call_options(request: RerankRequest, size: int, options: Options) -> CallOptions:
    """A request may spend less than the server allows, and never more."""
    top_n, most_calls = request.top_n or max(size, 1), options.budget
    if most_calls is None:
        most_calls = max(_LEAST_CEILING, options.strategy.default_budget(size, min(top_n, size)))
    for name, most in (("budget", most_calls), ("token_budget", options.token_budget)):
        if most is not None and (getattr(request, name) or 0) > most:
            raise ValueError(f"{name}: this server allows at most {most}")
    return CallOptions(
        top_n=top_n,
        budget=request.budget,
        token_budget=request.token_budget,
        criterion=request.criterion,
    )
