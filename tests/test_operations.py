"""The endpoint's metrics and workers."""

import itertools
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil
import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families
from support import free_port, is_listening, soft, wait_until
from test_server import KEY, post, serving

from eval.mock_server import HANG, MockServer, error, judge
from prp_active import Reranker
from prp_active.cli import main
from prp_active.judges.base import CallFailed, Judge
from prp_active.server import create_app

BEARER = {"authorization": f"Bearer {KEY}"}


def metric(client, name, **labels):
    return sum(
        sample.value
        for family in text_string_to_metric_families(client.get("/metrics").text)
        for sample in family.samples
        if sample.name == f"prp_active_{name}" and labels.items() <= sample.labels.items()
    )


def test_metrics_agree_with_the_replies(server):
    turns = itertools.cycle([judge, judge, lambda request: error(400)])
    server.respond = lambda request: next(turns)(request)
    with TestClient(create_app(Reranker("openai:m"), api_key=KEY), headers=BEARER) as client:
        reply = post(client, budget=9).json()
        post(client, top_n=-1)
        assert client.get("/metrics", headers={"authorization": ""}).status_code == 401
        assert [metric(client, "requests_total", status=s) for s in ("200", "422")] == [1, 1]
        assert metric(client, "request_seconds_count") == 2
        assert metric(client, "calls_total") == len(server.requests) == 9
        lost = reply["prp_active"]["failures"]["HTTP 400"]
        assert metric(client, "lost_calls_total", cause="HTTP 400") == lost
        assert metric(client, "calls_total", outcome="lost") == lost
        assert metric(client, "tokens_total") == reply["usage"]["total_tokens"]
        assert metric(client, "reranks_total", stop_reason="budget") == 1


def test_cached_calls_cost_no_tokens(server):
    with TestClient(create_app(Reranker("openai:m", cache="answers.sqlite"))) as client:
        cold, _ = post(client, budget=6).json(), post(client, budget=6)
        assert metric(client, "calls_total", outcome="cached") == 6
        assert metric(client, "tokens_total") == cold["usage"]["total_tokens"]


def test_a_failed_request_counts_and_its_text_is_in_no_label():
    class Telltale(Judge):
        async def ask(self, request):
            raise CallFailed(" ".join(request.texts), retry=False)

    with TestClient(create_app(Reranker(Telltale("telltale")))) as client:
        assert post(client, budget=3).status_code == 502
        assert metric(client, "requests_total", status="502") == 1
        assert metric(client, "lost_calls_total", cause="other") == 3
        assert "pumps" not in client.get("/metrics").text


def test_each_application_counts_its_own():
    busy, idle = (TestClient(create_app(Reranker(soft))) for _ in range(2))
    post(busy)
    assert [metric(each, "requests_total") for each in (busy, idle)] == [1, 0]


def test_a_client_that_leaves_is_counted_with_its_calls():
    with MockServer(lambda request: HANG) as model, serving(model) as (client, _):
        with pytest.raises(httpx.ReadTimeout):
            post(client, timeout=3, budget=1)
        wait_until(lambda: metric(client, "requests_total", status="499") == 1)
        wait_until(lambda: metric(client, "calls_total", outcome="lost") == 1, 10)
        assert metric(client, "queue") == 0


def workers_of(process):
    children = psutil.Process(process.pid).children()
    alive = [each for each in children if each.status() != psutil.STATUS_ZOMBIE]
    return [each for each in alive if "--multiprocessing-fork" in each.cmdline()]


@contextmanager
def two_workers(model, *options):
    with serving(model, "--workers", "2", "--api-key", KEY, *options) as (client, process):
        # A new connection for each request, which either worker may accept.
        client.headers.update(BEARER | {"connection": "close"})
        started = (line for line in process.stdout if "startup complete" in line)
        assert len([*itertools.islice(started, 2)]) == 2
        yield client, process


@contextmanager
def paused(worker):
    worker.suspend()
    try:
        yield
    finally:
        worker.resume()


def test_metrics_cover_all_workers_and_a_dead_one_is_replaced():
    with MockServer() as model, two_workers(model) as (client, process):
        first, second = workers_of(process)
        for worker in (first, second):
            assert KEY not in " ".join(worker.cmdline())
            with paused(worker):
                assert post(client, budget=4).status_code == 200
        assert (metric(client, "requests_total"), metric(client, "calls_total")) == (2, 8)
        assert client.get("/metrics", headers={"authorization": ""}).status_code == 401

        model.respond = lambda request: HANG
        with ThreadPoolExecutor() as threads:
            with paused(second):
                doomed = threads.submit(post, client, budget=1)
                wait_until(lambda: model.in_flight)
            assert metric(client, "queue") == 1
            first.kill()
            assert isinstance(doomed.exception(), httpx.TransportError)
        model.respond = judge
        with paused(second):
            assert post(client).status_code == 200
        assert (metric(client, "requests_total"), metric(client, "queue")) == (3, 0)

        workers = workers_of(process)
        process.kill()
        wait_until(lambda: not is_listening(client.base_url.port))
        assert len(workers) == 2


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_workers_finish_the_request_in_hand(stop, monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with (
        MockServer(delay=0.3) as model,
        two_workers(model) as (client, process),
        ThreadPoolExecutor() as threads,
    ):
        workers, pending = workers_of(process), threads.submit(post, client)
        wait_until(lambda: model.requests)
        assert len([*Path().glob("prp-active-metrics-*")]) == 1
        process.send_signal(stop)
        assert (pending.result().status_code, process.wait(30)) == (200, 0)
        assert "Traceback" not in process.stdout.read()
    assert [each.is_running() for each in workers] == [False, False]
    assert [*Path().glob("prp-active-metrics-*")] == []


def test_a_worker_that_cannot_start_ends_the_server():
    command = [sys.executable, "-m", "prp_active", "serve", "--workers", "2", "--judge", "nonsense"]
    done = subprocess.run(
        [*command, "--port", str(free_port())], capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, done.stderr.count("unknown judge")) == (1, 1)
    assert "Traceback" not in done.stderr


def test_workers_share_the_rate_limit(server, monkeypatch):
    built = []
    monkeypatch.setattr(
        "prp_active.server.serve_in_workers", lambda build, *_, **__: built.append(build())
    )
    main(["serve", "--judge", "openai:m", "--workers", "4", "--requests-per-minute", "600"])
    assert [each.options.judge.requests_per_minute for each in built] == [150]
