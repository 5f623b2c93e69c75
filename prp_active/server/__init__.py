"""An HTTP endpoint in the rerank format that Cohere, Jina and vLLM share, and in TEI's."""

import ipaddress
from collections.abc import Callable
from functools import partial

from prp_active.errors import check_count, needs_extra
from prp_active.reranker import Reranker
from prp_active.server.app import create_app
from prp_active.server.workers import SHUTDOWN_SECONDS, run_workers

with needs_extra("server"):
    import uvicorn
    from fastapi import FastAPI

__all__ = ["check_address", "create_app", "serve", "serve_in_workers"]


def check_address(host: str, api_key: str | None) -> None:
    """Raise `ValueError` for a host that other machines could reach, unless there is a key."""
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
    """Serve `create_app`'s application until SIGINT or SIGTERM, then finish the requests in hand.

    Raises `ValueError` for any `host` but loopback, unless there is an `api_key`.
    """
    check_address(host, api_key)
    app = create_app(reranker, api_key=api_key, max_queue=max_queue)
    uvicorn.run(app, host=host, port=port, timeout_graceful_shutdown=SHUTDOWN_SECONDS)


def serve_in_workers(
    build_reranker: Callable[[], Reranker],
    host: str = "127.0.0.1",
    port: int = 8000,
    *,
    workers: int,
    api_key: str | None = None,
    max_queue: int = 64,
) -> None:
    """`serve` in so many processes. Each calls `build_reranker`, which must pickle.

    Each has its own queue and limits. Raises `ChildProcessError` if one cannot start.
    """
    check_address(host, api_key)
    check_count("workers", workers, 1)
    run_workers(partial(_worker_app, build_reranker, api_key, max_queue), host, port, workers)


def _worker_app(build: Callable[[], Reranker], api_key: str | None, max_queue: int) -> FastAPI:
    return create_app(build(), api_key=api_key, max_queue=max_queue)
