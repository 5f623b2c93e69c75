import asyncio
import math
import multiprocessing
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import best, passages, soft, wait_until
from threadpoolctl import ThreadpoolController

from eval.mock_server import HANG
from eval.reliability.soak import soak
from prp_active import JudgeError, Reranker
from prp_active.engine.dispatch import Dispatcher
from prp_active.engine.ledger import Ledger
from prp_active.judges.base import Adapted, Judge
from prp_active.runtime.blas import one_blas_thread
from prp_active.strategies import BiasAware

TEXTS = passages(12)


def test_a_rounds_calls_go_out_together():
    everyone = threading.Barrier(10, timeout=20)

    def judge(*question):
        everyone.wait()
        return soft(*question)

    result = Reranker(judge, budget=30).rerank("q", passages(100))
    assert (result.calls, result.rounds, result.failures) == (30, 3, {})


def test_one_limit_for_threads_tasks_and_successive_loops(server):
    server.delay = 0.02
    reranker = Reranker("openai:m", 3, 40, max_concurrency=5)

    async def tasks():
        inside_a_loop = reranker.rerank("q", TEXTS)
        return [
            inside_a_loop,
            *await asyncio.gather(*(reranker.arerank("q", TEXTS) for _ in range(3))),
        ]

    with ThreadPoolExecutor(3) as threads:
        results = [
            each
            for batch in threads.map(lambda _: asyncio.run(tasks()), range(4))
            for each in batch
        ]
    assert [result.order[:3] for result in results] == [best(TEXTS, 3)] * 16
    assert server.most_in_flight == 5


def test_the_async_path_leaves_its_loop_free():
    """Judge and prior each wait for the loop to turn, so either would hang on it."""

    async def main():
        loop = asyncio.get_running_loop()

        def turn():
            asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result(10)

        reranker = Reranker(
            lambda *q: turn() or soft(*q), 3, 40, prior=lambda q, texts: turn() or range(12)
        )
        return await reranker.arerank("q", TEXTS)

    assert asyncio.run(main()).order[:3] == best(TEXTS, 3)


def test_an_async_function_runs_on_its_callers_loop():
    loops = set()

    async def judge(*question):
        loops.add(asyncio.get_running_loop())
        return soft(*question)

    reranker = Reranker(judge, 3, 40)

    async def main():
        result = await reranker.arerank("q", TEXTS)
        assert loops == {asyncio.get_running_loop()}
        return result

    assert asyncio.run(main()).order == reranker.rerank("q", TEXTS).order


def test_cancelling_stops_the_calls(server):
    reranker = Reranker("openai:m", max_concurrency=3)
    reranker.rerank("q", TEXTS)
    server.respond = lambda request: HANG
    server.requests.clear()

    async def main():
        task = asyncio.create_task(reranker.arerank("q", passages(100)))
        await asyncio.to_thread(wait_until, lambda: server.in_flight == 3)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    wait_until(lambda: server.in_flight == 0, 10)
    time.sleep(0.2)
    assert len(server.requests) == 3


class Failing(Judge):
    """It raises `error` once the other requests are waiting, and then never answers."""

    def __init__(self, error):
        super().__init__("failing", max_concurrency=1)
        self.error, self.asked = error, 0

    async def ask(self, request):
        self.asked += 1
        await asyncio.sleep(0 if self.asked == 1 else 60)
        raise self.error


def test_nothing_is_sent_after_a_fatal_error():
    judge = Failing(JudgeError("no quota"))
    result = Reranker(judge, on_error="keep").rerank("q", TEXTS)
    assert (result.error, result.calls, judge.asked) == ("no quota", 1, 1)


@pytest.mark.parametrize("turns", range(1, 12))
def test_no_request_outlives_its_round_whenever_that_is_cancelled(turns):
    async def main():
        judge = Failing(Adapted())
        requests = [judge.request("q", text, "another") for text in TEXTS]
        task = asyncio.create_task(
            Dispatcher(judge, None, Ledger(judge, 40), math.inf).send(requests)
        )
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        for _ in range(20):
            await asyncio.sleep(0)
        return asyncio.all_tasks() - {asyncio.current_task()}

    assert not asyncio.run(main())


def test_an_abandoned_function_call_still_counts_against_the_limit():
    release, entered = threading.Event(), []

    def judge(*question):
        entered.append(question)
        release.wait(30)
        return soft(*question)

    reranker = Reranker(judge, timeout=0.5, max_concurrency=2)
    assert [reranker.rerank("q", TEXTS).calls for _ in range(2)] == [2, 0]
    assert len(entered) == 2
    release.set()
    assert reranker.rerank("q", TEXTS).calls > 2


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_worker(server):
    reranker = Reranker("openai:m", 3, 40, timeout=20)
    order = reranker.rerank("q", TEXTS).order
    context = multiprocessing.get_context("fork")
    orders = context.Queue()
    child = context.Process(
        target=lambda: orders.put(reranker.rerank("q", TEXTS).order), daemon=True
    )
    child.start()
    assert orders.get(timeout=30) == order


@pytest.fixture
def blas_threads():
    """Reads the sizes of BLAS's thread pools, which start at 2."""
    pools = ThreadpoolController().select(threading_layer="pthreads").lib_controllers
    if not pools:
        pytest.skip("this BLAS has no thread pool of its own")

    def resize(counts):
        # In a thread that ends, since threadpoolctl heeds only the first live one to set a limit.
        with ThreadPoolExecutor(1) as thread:
            list(thread.map(lambda pool, count: pool.set_num_threads(count), pools, counts))

    usual = [pool.num_threads for pool in pools]
    resize([2] * len(pools))
    yield lambda: {pool.num_threads for pool in pools}
    resize(usual)


def test_blas_has_one_thread_while_a_strategy_plans(blas_threads):
    while_planning = set()

    class Watched(BiasAware):
        def start(self, task):
            while_planning.update(blas_threads())
            return super().start(task)

    Reranker(soft, strategy=Watched()).rerank("q", TEXTS)
    assert (while_planning, blas_threads()) == ({1}, {2})


def test_the_last_planner_to_leave_restores_blas_from_any_thread(blas_threads):
    first, second = one_blas_thread(), one_blas_thread()
    with ThreadPoolExecutor(1) as other:
        first.__enter__()
        other.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        during = blas_threads()
        other.submit(second.__exit__, None, None, None).result()
    assert (during, blas_threads()) == ({1}, {2})


def test_a_short_soak():
    found = soak(reranks=128)
    assert 0.15 < found["failed share"] < 0.25
    assert (found["candidates lost"], found["budgets passed"], found["miscounted"]) == (0, 0, 0)
