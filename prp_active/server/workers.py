"""Several processes that serve one port.

uvicorn's own supervisor takes the application as an import string, and kills a worker that is slow
to load its model. Here a worker gets its settings, the key among them, through a pipe.
"""

import logging
import multiprocessing
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from tempfile import TemporaryDirectory

from prp_active.errors import needs_extra
from prp_active.server.metrics import SHARED_FOLDER_VARIABLE

with needs_extra("server"):
    import uvicorn
    from fastapi import FastAPI
    from prometheus_client.multiprocess import mark_process_dead

SHUTDOWN_SECONDS = 20
# A fork would copy locks that other threads hold, and CUDA does not survive one.
_SPAWN = multiprocessing.get_context("spawn")
_log = logging.getLogger("uvicorn.error")


def run_workers(build_app: Callable[[], FastAPI], host: str, port: int, count: int) -> None:
    """Until SIGINT or SIGTERM. A worker that dies is replaced; one that cannot start ends all."""
    config = uvicorn.Config(build_app, host, port)
    workers: dict[int, BaseProcess] = {}
    with _shared_metrics(), config.bind_socket() as listener:
        # Connections inherit this. asyncio sets it only on sockets that it has opened itself.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        usual_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            with suppress(KeyboardInterrupt):
                _supervise(workers, count, build_app, listener)
        finally:
            listener.close()
            _stop([*workers.values()])
            signal.signal(signal.SIGTERM, usual_handler)


@contextmanager
def _shared_metrics() -> Iterator[None]:
    usual = os.environ.get(SHARED_FOLDER_VARIABLE)
    with TemporaryDirectory(prefix="prp-active-metrics-") as folder:
        os.environ[SHARED_FOLDER_VARIABLE] = folder
        try:
            yield
        finally:
            del os.environ[SHARED_FOLDER_VARIABLE]
            os.environ.update({SHARED_FOLDER_VARIABLE: usual} if usual else {})


def _supervise(
    workers: dict[int, BaseProcess],
    count: int,
    build_app: Callable[[], FastAPI],
    listener: socket.socket,
) -> None:
    while True:
        # One at a time, so that a model is downloaded once and a bad option is reported once.
        while len(workers) < count:
            inbox, outbox = _SPAWN.Pipe(duplex=False)
            with inbox:
                with outbox:
                    worker = _SPAWN.Process(target=_work, args=(build_app, listener, outbox))
                    worker.start()
                    workers[worker.sentinel] = worker
                _await_start(inbox)
        wait([*workers])
        for sentinel in [each for each in workers if wait([each], 0)]:
            (dead := workers.pop(sentinel)).join()
            mark_process_dead(dead.pid)
            _log.warning(
                "Worker %s ended with status %s; starting another", dead.pid, dead.exitcode
            )


def _await_start(inbox: Connection) -> None:
    try:
        problem = inbox.recv()
    except EOFError:
        problem = "it ended while loading; see its output, or whether memory ran out"
    if problem is not None:
        raise ChildProcessError(f"a worker could not start: {problem}")


def _stop(workers: list[BaseProcess]) -> None:
    for worker in workers:
        worker.terminate()
    with suppress(KeyboardInterrupt):  # A second signal means now.
        for worker in workers:
            worker.join(SHUTDOWN_SECONDS + 5)
    for worker in workers:
        worker.kill()
        worker.join()


def _work(build_app: Callable[[], FastAPI], listener: socket.socket, outbox: Connection) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with suppress(KeyboardInterrupt):
        with outbox:
            try:
                app = build_app()
            except Exception as error:
                return outbox.send(str(error))
            outbox.send(None)
        config = uvicorn.Config(app, timeout_graceful_shutdown=SHUTDOWN_SECONDS)
        uvicorn.Server(config).run([listener])


def _end_with_parent() -> None:
    """A killed supervisor must leave no worker holding the port."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
