"""Where judges' calls run: one background event loop a process, and daemon threads.

With every call on one loop, a judge has one client and one concurrency limit, whichever
threads or loops its callers are on.
"""

import asyncio
import atexit
import contextvars
import math
import os
import queue
import threading
import time
import weakref
from collections.abc import Callable, Coroutine, Iterator
from concurrent import futures
from concurrent.futures import Future
from contextlib import closing, contextmanager
from typing import Any, cast

_IDLE_THREAD_SECONDS = 30
_SHARED_THREAD = "prp-active"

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
        # By the owner's id: a dataclass has no hash, or shares it with its equals.
        self.resources: dict[int, dict[str, Any]] = {}
        self.jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self.idle_threads = threading.Semaphore(0)


_process = _Process()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: globals().update(_process=_Process(_process)))


def resource[T](owner: object, name: str, make: Callable[[], T]) -> T:
    """This process's `make()` for `owner`, made once. Kept outside it, so that it pickles."""
    with _process.lock:
        if (owned := _process.resources.get(id(owner))) is None:
            weakref.finalize(owner, _process.resources.pop, id(owner)).atexit = False
            owned = _process.resources[id(owner)] = {}
        lock, made = owned.setdefault(name, (threading.Lock(), []))
    with lock:
        if not made:
            made.append(make())
    return cast(T, made[0])


def submit[T](coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    """Run on the background loop, in the caller's context. Cancelling the future cancels it."""
    return asyncio.run_coroutine_threadsafe(coroutine, resource(_Process, "loop", _start_loop))


def wait[T](coroutine: Coroutine[Any, Any, T]) -> T:
    if threading.current_thread().name == _SHARED_THREAD:
        coroutine.close()
        raise RuntimeError("this would block the loop that all judges share; await arerank instead")
    # Whatever loop this thread runs is about to be blocked, so nothing may be sent to it.
    with caller_loop.set(None):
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


def _start_loop(name: str = _SHARED_THREAD) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()

    def run() -> None:
        with closing(loop):
            loop.run_forever()

    threading.Thread(target=run, name=name, daemon=True).start()
    return loop


@contextmanager
def awaited_here() -> Iterator[None]:
    with caller_loop.set(asyncio.get_running_loop()):
        yield


def loop_for(owner: object) -> asyncio.AbstractEventLoop:
    """Where a user's coroutine runs. Never on the shared loop, which it might block."""
    loop, process = caller_loop.get(), _process
    if loop and loop is not resource(_Process, "loop", _start_loop):
        return loop

    def start() -> asyncio.AbstractEventLoop:
        own = _start_loop("prp-active-function")
        stop = weakref.finalize(
            owner, lambda: process is _process and own.call_soon_threadsafe(own.stop)
        )
        stop.atexit = False
        return own

    return resource(owner, "loop", start)


def in_thread[T](function: Callable[[], T]) -> asyncio.Future[T]:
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


async def blocking_call[T](
    function: Callable[[], T], timeout: float | None, linger: float = math.inf
) -> T:
    """A thread cannot be stopped, so once cancelled this lasts as long as the call does.

    That keeps the call counted against the concurrency limit, for `linger` seconds at most.
    """
    call, deadline = in_thread(function), time.monotonic() + (timeout or math.inf)
    try:
        await asyncio.wait([call], timeout=timeout)
        if not call.done():
            raise TimeoutError
        return call.result()
    except asyncio.CancelledError:
        await asyncio.wait([call], timeout=min(deadline - time.monotonic(), linger, 1e9))
        raise
    finally:
        discard(call)


def discard(future: asyncio.Future[Any]) -> None:
    if not future.cancel() and not future.cancelled():
        future.exception()  # Marks it as read, or asyncio would log it.
