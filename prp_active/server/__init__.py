"""An HTTP endpoint in the rerank format that Cohere, Jina and vLLM share, and in TEI's."""

from __future__ import annotations

import asyncio
import hmac
import ipaddress

from prp_active.errors import JudgeError, check_count, needs_extra
from prp_active.reranker import Reranker
from prp_active.runtime.deadline import waits_for_threads
from prp_active.server.rerank_format import RerankRequest

with needs_extra("server"):
    import uvicorn
    from fastapi import FastAPI, HTTPException, Request, Response

MOST_BODY_BYTES = 10_000_000
_RETRY_SOON = {"Retry-After": "1"}
_LEAST_CEILING = 100
_BODY_SECONDS = 30
_SHUTDOWN_SECONDS = 20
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
    """`max_queue` requests are worked on at once, and any more get a 429."""
    check_count("max_queue", max_queue, 1)
    app = FastAPI(title="prp-active", openapi_url=None)
    queue, uploads = asyncio.Semaphore(max_queue), _Uploads(max_queue * MOST_BODY_BYTES)

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    async def rerank(request: Request) -> Response:
        _authorise(request, api_key)
        body = await uploads.read(request)
        if queue.locked():
            raise HTTPException(429, f"{max_queue} requests are in hand", _RETRY_SOON)
        async with queue:
            waits_for_threads.set(True)
            work = asyncio.create_task(_rerank(reranker, body))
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

    for path in ("/rerank", "/v1/rerank", "/v2/rerank"):
        app.post(path)(rerank)
    return app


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


async def _rerank(reranker: Reranker, body: bytearray) -> Response:
    try:
        request = RerankRequest.parse(body)
        passages = request.passages()
    except ValueError as error:
        raise HTTPException(422, str(error)) from None
    options, size = reranker.options, len(passages)
    top_n, ceiling = request.top_n or max(size, 1), options.budget
    if ceiling is None:
        ceiling = max(_LEAST_CEILING, options.strategy.default_budget(size, min(top_n, size)))
    if (request.budget or 0) > ceiling:
        raise HTTPException(422, f"budget: this server allows at most {ceiling}")
    try:
        result = await reranker.arerank(request.query, passages, top_n=top_n, budget=request.budget)
    except ValueError as error:
        raise HTTPException(422, str(error).replace("texts[", f"{request.field}[")) from None
    except JudgeError as error:
        raise HTTPException(502, str(error)) from None
    return Response(request.reply(result), media_type="application/json")


def check_address(host: str, api_key: str | None) -> None:
    try:
        is_loopback = ipaddress.ip_address(host).is_loopback
    except ValueError:
        is_loopback = host == "localhost"
    if not (is_loopback or api_key):
        raise ValueError(f"listening on {host!r} needs an API key: set PRP_ACTIVE_API_KEY")


def serve(
    reranker: Reranker,
    host: str = "127.0.0.1",
    port: int = 8000,
    *,
    api_key: str | None = None,
    max_queue: int = 64,
) -> None:
    """Until SIGINT or SIGTERM, after which it finishes the requests in hand."""
    check_address(host, api_key)
    app = create_app(reranker, api_key=api_key, max_queue=max_queue)
    uvicorn.run(app, host=host, port=port, timeout_graceful_shutdown=_SHUTDOWN_SECONDS)
