"""Where judges' calls run: one background event loop a process, and daemon threads.

With every call on one loop, a judge has one client and one concurrency limit, whichever
threads or loops its callers are on.
"""

from __future__ import annotations

import asyncio
import atexit
import contextvars
import os
import queue
import threading
import time
import weakref
from collections.abc import Callable, Coroutine
from concurrent import futures
from concurrent.futures import Future
from typing import Any, TypeVar, cast

T = TypeVar("T")
_IDLE_THREAD_SECONDS = 30

# The loop that awaits this rerank, for a user's coroutine that may be bound to it.
caller_loop: contextvars.ContextVar[asyncio.AbstractEventLoop | None] = contextvars.ContextVar(
    "caller_loop", default=None
)


class _Process:
    def __init__(self, parent: _Process | None = None) -> None:
        # A forked child has none of its parent's threads, and must not use or close its sockets.
        self.inherited = parent, parent and [*parent.resources.values()]
        self.closers: set[Callable[[], Future[None] | None]] = set()
        self.lock = threading.Lock()
        self.resources: weakref.WeakKeyDictionary[object, dict[str, Any]] = (
            weakref.WeakKeyDictionary()
        )
        self.jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self.idle_threads = threading.Semaphore(0)


_process = _Process()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: globals().update(_process=_Process(_process)))


def resource(owner: object, name: str, make: Callable[[], T]) -> T:
    """This process's `make()` for `owner`, made once. Kept outside it, so that it pickles."""
    with _process.lock:
        owned = _process.resources.setdefault(owner, {})
        lock, made = owned.setdefault(name, (threading.Lock(), []))
    with lock:
        if not made:
            made.append(make())
    return cast(T, made[0])


def submit(coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    """Run on the background loop, in the caller's context. Cancelling the future cancels it."""
    return asyncio.run_coroutine_threadsafe(coroutine, resource(_Process, "loop", _start_loop))


def wait(coroutine: Coroutine[Any, Any, T]) -> T:
    future = submit(coroutine)
    try:
        return future.result()
    finally:
        future.cancel()  # On Ctrl-C, say.


def close_after(owner: object, close: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Await `close()` on the background loop once `owner` is gone, or at exit."""
    process, loop = _process, resource(_Process, "loop", _start_loop)

    def start_closing() -> Future[None] | None:
        process.closers.discard(start_closing)
        return asyncio.run_coroutine_threadsafe(close(), loop) if process is _process else None

    weakref.finalize(owner, start_closing).atexit = False
    process.closers.add(start_closing)


@atexit.register
def _close_all() -> None:
    futures.wait([each for closer in [*_process.closers] if (each := closer())], timeout=1)


def _start_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="prp-active", daemon=True).start()
    return loop


def in_thread(function: Callable[[], T]) -> asyncio.Future[T]:
    """Like `asyncio.to_thread`, but never queued, and a hung call cannot keep the process alive."""
    future: Future[T] = Future()
    context = contextvars.copy_context()

    def job() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(context.run(function))
            except BaseException as error:
                future.set_exception(error)

    _process.jobs.put(job)
    if not _process.idle_threads.acquire(blocking=False):
        threading.Thread(target=_work, args=[_process], name="prp-active-call", daemon=True).start()
    return asyncio.wrap_future(future)


def _work(process: _Process) -> None:
    while True:
        try:
            process.jobs.get(timeout=_IDLE_THREAD_SECONDS)()
            process.idle_threads.release()
        except queue.Empty:
            if process.idle_threads.acquire(blocking=False):
                return


async def blocking_call(function: Callable[[], T], timeout: float | None) -> T:
    """A thread cannot be stopped, so once cancelled this still lasts as long as the call does.

    That keeps the call counted against the concurrency limit.
    """
    call, deadline = in_thread(function), None if timeout is None else time.monotonic() + timeout
    try:
        await asyncio.wait([call], timeout=timeout)
    except asyncio.CancelledError:
        await asyncio.wait([call], timeout=deadline and deadline - time.monotonic())
        if not call.cancel():
            call.exception()  # Marks it as read, or asyncio would log it.
        raise
    if call.cancel():
        raise TimeoutError
    return call.result()
