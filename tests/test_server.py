import asyncio
import itertools
import json
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import asdict

import cohere
import httpx
import pytest
from fastapi.testclient import TestClient
from support import best, free_port, is_listening, passages, soft, wait_until

from eval.mock_server import HANG, MockServer, error, judge
from prp_active import Reranker
from prp_active.server import check_address, create_app
from prp_active.strategies import AllPairs

TEXTS = passages(8)
KEY = "sesame"


@contextmanager
def serving(model, *options):
    port = free_port()
    command = [
        sys.executable,
        "-m",
        "prp_active",
        "serve",
        "--judge",
        "openai:m",
        "--port",
        str(port),
    ]
    with model.as_default():
        process = subprocess.Popen(
            [*command, *options], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
    try:
        wait_until(lambda: is_listening(port))
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as client:
            yield client, process
    finally:
        process.kill()
        process.communicate()


@pytest.fixture(scope="module")
def shared():
    with (
        MockServer() as model,
        serving(model, "--api-key", KEY, "--budget", "40", "--max-queue", "2") as (client, _),
    ):
        client.headers["authorization"] = f"Bearer {KEY}"
        yield client, model


@pytest.fixture
def client(shared):
    shared[1].respond = judge
    return shared[0]


def post(client, timeout=None, **fields):
    patience = {"timeout": timeout} if timeout else {}
    return client.post("/rerank", json={"query": "q", "documents": TEXTS, **fields}, **patience)


@pytest.mark.parametrize("kind", [cohere.Client, cohere.ClientV2])
def test_the_cohere_client(client, kind):
    found = kind(api_key=KEY, base_url=str(client.base_url)).rerank(
        model="any", query="q", documents=TEXTS, top_n=3
    )
    assert [each.index for each in found.results] == best(TEXTS, 3)
    assert 1 > found.results[0].relevance_score > found.results[2].relevance_score > 0


def test_fields(client, shared):
    documents = [{"text": text} for text in TEXTS]
    found = post(
        client, documents=documents, top_n=None, return_documents=True, model="hf:/x", other=1
    ).json()
    assert [each["document"] for each in found["results"]] == [
        documents[at] for at in best(TEXTS, 8)
    ]
    assert {request["model"] for request in shared[1].requests} == {"m"}
    assert post(client, budget=3).json()["prp_active"]["calls"] == 3
    assert post(client, documents=[]).json()["results"] == []


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"query": None}, "query"),
        ({"query": " "}, "query"),
        ({"documents": "one"}, "documents"),
        ({"documents": ["a", {"image": "x"}]}, "documents.1"),
        ({"documents": ["a" * 1_000_001]}, "documents[0]"),
        ({"top_n": -1}, "top_n"),
        ({"budget": 41}, "budget"),
        ({"token_budget": -1}, "token_budget"),
        ({"token_budget": 10**400}, "token_budget"),
        ({"criterion": "a" * 4001}, "criterion"),
        ({"criterion": " "}, "criterion"),
        ({"dry_run": "no"}, "dry_run"),
    ],
)
def test_a_malformed_request_names_its_field(client, fields, named):
    response = post(client, **fields)
    assert response.status_code == 422
    assert response.json()["detail"].startswith(named)


def indexes(results):
    return [each["index"] for each in results]


def test_a_top_n_of_zero_means_all(client):
    assert len(post(client, top_n=0).json()["results"]) == len(TEXTS)


def test_teis_format(client):
    found = client.post("/rerank", json={"query": "q", "texts": TEXTS, "return_text": True}).json()
    assert indexes(found)[:2] == best(TEXTS, 2)
    assert (found[0].keys(), found[0]["text"]) == (
        {"index", "score", "text"},
        TEXTS[found[0]["index"]],
    )


def test_rank_fields(client):
    documents = [{"title": text, "text": "worth=0"} for text in TEXTS]
    found = post(client, documents=documents, rank_fields=["title"], top_n=2, return_documents=True)
    assert [each["document"] for each in found.json()["results"]] == [
        documents[at] for at in best(TEXTS, 2)
    ]
    assert '"body"' in post(client, documents=documents, rank_fields=["body"]).json()["detail"]


def test_a_lone_surrogate(client):
    documents = [text + " \ud83d" for text in TEXTS]
    body = {"query": "q \ud83d", "documents": documents, "top_n": 1, "return_documents": True}
    (found,) = client.post("/rerank", content=json.dumps(body)).json()["results"]
    assert found["document"] == {"text": documents[best(TEXTS, 1)[0]]}


def test_stalled_uploads_bar_nobody(client):
    head = f"Host: x\r\nAuthorization: Bearer {KEY}\r\nContent-Length: 5000"
    with ExitStack() as stack:
        for _ in range(64):
            raw = stack.enter_context(socket.create_connection(("127.0.0.1", client.base_url.port)))
            raw.sendall(f"POST /rerank HTTP/1.1\r\n{head}\r\n\r\n{{".encode())
        assert post(client).status_code == 200


def test_a_degraded_ranking_says_so(client, shared):
    turns = itertools.cycle([judge, lambda request: error(400)])
    shared[1].respond = lambda request: next(turns)(request)
    assert "HTTP 400" in post(client).json()["prp_active"]["degraded"]


def test_the_budget_of_a_server_that_sets_none(server):
    ceiling = AllPairs().default_budget(20, 20)
    with TestClient(create_app(Reranker("openai:m", strategy="allpairs"))) as client:
        found, most, over = (
            post(client, documents=passages(20), budget=budget)
            for budget in (None, ceiling, ceiling + 1)
        )
        small = post(client, documents=passages(20), budget=1).json()["prp_active"]
    assert (found.json()["prp_active"]["calls"], len(small["unseen"])) == (190, 18)
    assert (most.status_code, over.status_code) == (200, 422)


def test_cancelled_work_keeps_its_place_until_it_stops_and_logs_no_error(caplog):
    entered, release = threading.Event(), threading.Event()

    def prior(query, texts):
        if not entered.is_set():
            entered.set()
            release.wait(30)
            raise ValueError(texts[0])
        return range(len(texts))

    app = create_app(Reranker(soft, prior=prior), max_queue=1)

    async def main():
        transport = httpx.ASGITransport(app)
        async with httpx.AsyncClient(transport=transport, base_url="http://app") as client:
            leaver = asyncio.create_task(post(client))
            await asyncio.to_thread(entered.wait, 30)
            leaver.cancel()
            await asyncio.sleep(0.1)
            during = await post(client)
            release.set()
            await asyncio.wait([leaver])
            return during.status_code, (await post(client)).status_code

    assert asyncio.run(main()) == (429, 200)
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


def test_refusals(client, shared):
    assert client.post("/rerank", content="{").status_code == 422
    assert client.post("/rerank", headers={"authorization": "Bearer no"}).status_code == 401
    assert httpx.get(client.base_url.join("/health")).json() == {"status": "ok"}
    assert client.post("/rerank", content=iter([b" " * 10**6] * 11)).status_code == 413
    with socket.create_connection(("127.0.0.1", client.base_url.port)) as raw:
        head = f"Host: x\r\nAuthorization: Bearer {KEY}\r\nContent-Length: 99000000"
        raw.sendall(f"POST /rerank HTTP/1.1\r\n{head}\r\n\r\n".encode())
        assert b" 413 " in raw.recv(100)
    shared[1].respond = lambda request: error(401)
    assert post(client).status_code == 502


def test_a_full_queue_and_clients_that_leave(client, shared):
    model = shared[1]
    model.respond = lambda request: HANG
    with ThreadPoolExecutor(2) as threads:
        leavers = [threads.submit(post, client, timeout=3, budget=1) for _ in range(2)]
        wait_until(lambda: model.in_flight == 2)
        assert post(client).status_code == 429
    assert all(isinstance(each.exception(), httpx.ReadTimeout) for each in leavers)
    wait_until(lambda: model.in_flight == 0, 10)
    model.respond = judge
    assert post(client).status_code == 200


def test_shutdown_finishes_the_request_in_hand():
    with (
        MockServer(delay=0.3) as model,
        serving(model) as (client, process),
        ThreadPoolExecutor() as threads,
    ):
        assert client.post("/rerank", headers={"origin": "null"}).status_code == 403
        pending = threads.submit(post, client)
        wait_until(lambda: model.requests)
        process.send_signal(signal.SIGINT)
        assert pending.result().status_code == 200
        assert process.wait(30) == 0
        log = process.stdout.read()
    assert "Traceback" not in log
    assert "pumps" not in log


def test_only_loopback_goes_without_a_key():
    for host in ("127.0.0.1", "::1", "localhost"):
        check_address(host, None)
    for host in ("0.0.0.0", "::", "", "a-name"):
        check_address(host, KEY)
        with pytest.raises(ValueError, match="API key"):
            check_address(host, "")


def test_a_criterion_holds_for_one_request(client, shared):
    for criterion in ("more recent", None):
        shared[1].requests.clear()
        assert post(client, criterion=criterion).status_code == 200
        assert {"more recent" in str(each) for each in shared[1].requests} == {bool(criterion)}


def test_a_criterion_for_a_judge_that_takes_none():
    response = post(TestClient(create_app(Reranker(soft))), criterion="more recent")
    assert (response.status_code, "takes no criterion" in response.text) == (422, True)


def test_token_budgets(server):
    with TestClient(create_app(Reranker("openai:m", token_budget=600))) as client:
        usual, less, over = (post(client, token_budget=cap) for cap in (None, 300, 601))
    assert 0 < less.json()["usage"]["total_tokens"] <= 300
    assert 300 < usual.json()["usage"]["total_tokens"] <= 600
    assert over.json()["detail"] == "token_budget: this server allows at most 600"


def test_a_dry_run_sends_nothing(server):
    reranker = Reranker("openai:m")
    found = post(TestClient(create_app(reranker)), dry_run=True, top_n=2, budget=7).json()
    assert found == asdict(reranker.estimate("q", TEXTS, top_n=2, budget=7))
    assert (found["calls"], server.requests) == (7, [])
