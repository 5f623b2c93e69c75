"""An HTTP endpoint in the rerank format that Cohere, Jina and vLLM share."""

from __future__ import annotations

import asyncio
import hmac
import ipaddress
import uuid
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from prp_active.errors import JudgeError, check_count, needs_extra
from prp_active.reranker import Reranker
from prp_active.result import Result

with needs_extra("server"):
    import uvicorn
    from fastapi import FastAPI, HTTPException, Request, Response
    from fastapi.responses import JSONResponse

MOST_BODY_BYTES = 10_000_000
MOST_DOCUMENTS = 10_000
_BUDGET_CEILING = 100
_BODY_SECONDS = 30
_SHUTDOWN_SECONDS = 20
_CLIENT_GONE = 499


def _text_of(document: Any) -> Any:
    return document.get("text") if isinstance(document, dict) else document


class RerankRequest(BaseModel):
    """Other fields are ignored, `model` among them: a request never chooses the judge."""

    query: str
    documents: list[Annotated[str, BeforeValidator(_text_of)]] = Field(
        max_length=MOST_DOCUMENTS, fail_fast=True
    )
    top_n: int | None = Field(None, ge=1, strict=True)
    budget: int | None = Field(None, ge=0, strict=True)
    return_documents: bool | None = None


def create_app(reranker: Reranker, *, api_key: str | None = None, max_queue: int = 64) -> FastAPI:
    """`max_queue` requests are worked on at once, and any more get a 429."""
    check_count("max_queue", max_queue, 1)
    app = FastAPI(title="prp-active", openapi_url=None)
    queue = asyncio.Semaphore(max_queue)

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    async def rerank(request: Request) -> Response:
        _authorise(request, api_key)
        if queue.locked():
            raise HTTPException(429, f"{max_queue} requests are in hand", {"Retry-After": "1"})
        async with queue:
            body = await _read_body(request)
            work = asyncio.create_task(_rerank(reranker, body))
            # With the body read, the next message can only be the client's leaving.
            gone = asyncio.ensure_future(request.receive())
            try:
                await asyncio.wait([work, gone], return_when=asyncio.FIRST_COMPLETED)
                if not work.done():
                    return Response(status_code=_CLIENT_GONE)
                return JSONResponse(_reply(body, work.result()))
            finally:
                work.cancel()
                gone.cancel()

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


async def _read_body(request: Request) -> RerankRequest:
    too_large = HTTPException(413, f"the body is over {MOST_BODY_BYTES:,} bytes")
    if int(request.headers.get("content-length", 0)) > MOST_BODY_BYTES:
        raise too_large
    body, has_more = bytearray(), True
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            while has_more:
                message = await request.receive()
                body += message.get("body", b"")
                has_more = message.get("more_body", False)
                if len(body) > MOST_BODY_BYTES:
                    raise too_large
        return RerankRequest.model_validate_json(body)
    except TimeoutError:
        raise HTTPException(408, f"the body took over {_BODY_SECONDS} s to arrive") from None
    except ValidationError as invalid:
        first = invalid.errors()[0]
        field = ".".join(map(str, first["loc"])) or "body"
        raise HTTPException(422, f"{field}: {first['msg']}") from None


async def _rerank(reranker: Reranker, body: RerankRequest) -> Result:
    options, size = reranker.options, len(body.documents)
    top_n = body.top_n or max(size, 1)
    budget = ceiling = _BUDGET_CEILING if options.budget is None else options.budget
    if body.budget is not None:
        budget = body.budget
    elif options.budget is None:
        budget = min(ceiling, options.strategy.default_budget(size, min(top_n, size)))
    if budget > ceiling:
        raise HTTPException(422, f"budget: this server allows at most {ceiling}")
    try:
        return await reranker.arerank(body.query, body.documents, top_n=top_n, budget=budget)
    except ValueError as error:
        raise HTTPException(422, str(error).replace("texts[", "documents[")) from None
    except JudgeError as error:
        raise HTTPException(502, str(error)) from None


def _reply(body: RerankRequest, result: Result) -> dict[str, Any]:
    return {
        "id": str(uuid.uuid4()),
        "results": [
            {"index": hit.index, "relevance_score": hit.score}
            | ({"document": {"text": hit.text}} if body.return_documents else {})
            for hit in result.hits
        ],
        "usage": {"total_tokens": result.tokens},
        "prp_active": {
            name: getattr(result, name)
            for name in ("calls", "rounds", "stop_reason", "failures", "error")
        },
    }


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
