"""No judge, call or passage holds up a rerank that is not its own, or its own past the timeout."""

import asyncio
import gc
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest
from support import best, passages, soft, wait_until

from eval.mock_server import worth
from prp_active import JudgeError, Reranker
from prp_active.evidence import Evidence
from prp_active.judges import FunctionJudge, Judge, Reply

TEXTS = passages(12)


async def async_soft(*question):
    return soft(*question)


@pytest.fixture
def release():
    event = threading.Event()
    yield event
    event.set()


def test_an_async_function_that_blocks_stalls_only_its_own_calls(release):
    async def blocks(*question):
        release.wait(60)

    assert Reranker(blocks, timeout=0.3).rerank("q", TEXTS).stop_reason == "timeout"
    assert Reranker(async_soft, 3, 40, timeout=30).rerank("q", TEXTS).order[:3] == best(TEXTS, 3)
    assert not release.is_set()


@pytest.mark.parametrize("is_async", [False, True])
def test_an_async_function_that_reranks(is_async):
    inner = Reranker(async_soft, budget=2, prior="none", timeout=30)

    async def outer(query, *pair):
        return float(inner.rerank(query, pair).order[0] == 0)

    reranker = Reranker(outer, 3, 60, timeout=30)
    result = asyncio.run(reranker.arerank("q", TEXTS)) if is_async else reranker.rerank("q", TEXTS)
    assert result.order[:3] == best(TEXTS, 3)


def test_a_judge_that_reranks_on_the_shared_loop_fails_at_once():
    class Nesting(Judge):
        async def ask(self, request):
            Reranker(soft).rerank("q", TEXTS)

    with pytest.raises(JudgeError, match="RuntimeError") as raised:
        Reranker(Nesting("nesting"), timeout=30).rerank("q", TEXTS)
    assert "await arerank" in str(raised.value.__cause__)


def test_an_async_functions_thread_ends_with_it():
    def threads():
        gc.collect()
        return sum(each.name == "prp-active-function" for each in threading.enumerate())

    before = threads()
    for _ in range(5):
        Reranker(lambda *question: async_soft(*question), budget=2).rerank("q", TEXTS)
    wait_until(lambda: threads() <= before + 1, 40)


def hangs_on(bad_query, release, hung):
    def judge(query, *pair):
        if query == bad_query:
            hung.append(pair)
            release.wait(60)
        return soft(query, *pair)

    return judge


def test_a_reranker_recovers_from_abandoned_calls(release):
    hung = []
    reranker = Reranker(hangs_on("bad", release, hung), 3, 66, "allpairs", timeout=3)
    reranker.rerank("bad", passages(100))
    assert len(hung) == 32
    assert reranker.rerank("good", TEXTS).order[0] == best(TEXTS, 1)[0]


def test_calls_that_hang_with_no_timeout_give_up_their_places(release, monkeypatch):
    monkeypatch.setattr("prp_active.judges.function._HUNG_SECONDS", 0.2)
    hung = []
    reranker = Reranker(hangs_on("bad", release, hung), 3, 66, "allpairs")
    with ThreadPoolExecutor(2) as threads:
        threads.submit(reranker.rerank, "bad", passages(100))
        wait_until(lambda: len(hung) >= 32)
        try:
            result = threads.submit(reranker.rerank, "good", TEXTS).result(30)
        finally:
            release.set()
    assert result.order[0] == best(TEXTS, 1)[0]


def test_hung_threads_are_bounded(release):
    hung = []
    judge = FunctionJudge(hangs_on("bad", release, hung), max_concurrency=1, request_timeout=0.05)
    results = [Reranker(judge, on_error="keep").rerank("bad", TEXTS) for _ in range(5)]
    assert len(hung) == 9
    assert "earlier calls still hang" in results[-1].error


@pytest.mark.parametrize("options", [{}, {"frozen": True}, {"slots": True}])
def test_a_dataclass_judge(options):
    @dataclass(**options)
    class Scaled(Judge):
        scale: float

        async def ask(self, request):
            _, first, second = request.texts
            return Reply(Evidence(self.scale * (worth(first) - worth(second))))

    assert Reranker(Scaled(1.0), 3, 40).rerank("q", TEXTS).order[:3] == best(TEXTS, 3)


class SlowToCut(FunctionJudge):
    def __init__(self, cut):
        super().__init__(soft)
        self.cut, self.shown = cut, 0

    def show(self, query, text, *setting):
        self.shown += 1
        self.cut()
        return text


def test_the_timeout_covers_cutting():
    judge = SlowToCut(lambda: threading.Event().wait(1))
    result = Reranker(judge, timeout=1).rerank("q", TEXTS)
    assert (result.stop_reason, result.calls, result.order) == ("timeout", 0, [*range(12)])
    assert judge.shown <= 1


def test_cancelling_covers_cutting(release):
    judge = SlowToCut(lambda: release.wait(60))

    async def main():
        task = asyncio.create_task(Reranker(judge).arerank("q", TEXTS))
        await asyncio.to_thread(wait_until, lambda: judge.shown)
        task.cancel()
        await asyncio.wait([task])
        release.set()
        await asyncio.sleep(0.3)

    asyncio.run(main())
    assert judge.shown == 1
