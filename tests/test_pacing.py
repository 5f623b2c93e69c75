"""The throttle against limited servers, in simulated time."""

import asyncio
import math
import random
import selectors
from types import SimpleNamespace

import pytest

from eval.mock_server import HANG, RateLimited, completion, error
from prp_active.engine.dispatch import Dispatcher
from prp_active.engine.ledger import Ledger
from prp_active.evidence import Evidence
from prp_active.judges import CallFailed, Judge, Reply
from prp_active.judges.hosted import rate_headers


class SkippingSelector(selectors.DefaultSelector):
    now = 0.37

    def select(self, timeout=None):
        assert timeout is not None, "nothing is left that could wake the loop"
        self.now += timeout and timeout + 1e-9
        return []


@pytest.fixture
def loop(monkeypatch):
    """An event loop whose clock skips every wait."""
    selector = SkippingSelector()
    loop = asyncio.SelectorEventLoop(selector)
    loop.time = lambda: selector.now
    for module in ("throttle", "dispatch"):
        monkeypatch.setattr(
            f"prp_active.engine.{module}.time", SimpleNamespace(monotonic=loop.time)
        )
    yield loop
    loop.close()


def answer(request):
    return completion({"messages": []}, "A")


class Simulated(Judge):
    is_hosted = True

    def __init__(self, respond=answer, delay=0.3, workers=10**6, per_minute=None):
        super().__init__("simulated", 64)
        self.set_pace(per_minute, 30)
        self.respond, self.delay, self.workers = respond, delay, asyncio.Semaphore(workers)
        self.times = []

    async def ask(self, request):
        self.times.append(asyncio.get_running_loop().time())
        reply = self.respond(request)
        try:
            async with asyncio.timeout(self.request_timeout), self.workers:
                delay = 1e6 if reply == HANG else reply.delay
                await asyncio.sleep(self.delay if delay is None else delay + 0.02)
        except TimeoutError:
            raise CallFailed("timeout", retry=False) from None
        headers = {name: str(value) for name, value in reply.headers}
        if reply.status != 200:
            kind = "rate limit" if reply.status == 429 else "HTTP 503"
            raise CallFailed(kind, retry_after=rate_headers.retry_after(headers))
        return Reply(Evidence(1.0), quota=rate_headers.quota(headers, 100))


async def query(judge, rounds=(50, 18, 12), leaves_stragglers=False):
    dispatcher = Dispatcher(judge, None, Ledger(judge, 2 * sum(rounds)), math.inf)
    for number, size in enumerate(rounds):
        requests = [judge.request(f"{number}", f"{at}", "") for at in range(size)]
        await dispatcher.send(requests, leaves_stragglers)
    await dispatcher.abandon()
    return dispatcher


def timed(loop, *queries):
    async def together():
        return await asyncio.gather(*queries)

    started = loop.time()
    return loop.run_until_complete(together()), loop.time() - started


@pytest.mark.parametrize("tells", ["nothing", "wait", "quota"])
@pytest.mark.parametrize("kind", ["bucket", "fixed", "sliding"])
def test_it_finds_the_rate(loop, kind, tells):
    server = RateLimited(5, kind, tells, answer, loop.time)
    judge = Simulated(server)
    timed(loop, query(judge))
    assert server.refused <= 8
    later, seconds = timed(loop, *(query(judge) for _ in range(4)))
    assert sum(each.failures.total() for each in later) <= 0.05 * sum(
        each.ledger.calls for each in later
    )
    assert sum(len(each.evidence) for each in later) / seconds >= 0.85 * 5


def test_headers_that_stop_coming_stop_counting(loop):
    judge = Simulated(RateLimited(5, "bucket", "quota", answer, loop.time))
    timed(loop, query(judge))
    judge.respond = answer
    assert timed(loop, query(judge))[1] < 3


def test_a_given_rate_is_kept_from_the_first_call(loop):
    server = RateLimited(5, "sliding", "nothing", answer, loop.time)
    _, seconds = timed(loop, query(Simulated(server, per_minute=290), [100]))
    assert (server.refused, round(seconds)) == (0, 21)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("share", [0.01, 0.04, 0.25])
def test_refusals_that_come_by_chance_do_not_bring_it_to_a_crawl(loop, share, seed):
    rng, refusal = random.Random(seed), error(429, retry_after_ms="5")._replace(delay=0)
    judge = Simulated(lambda request: refusal if rng.random() < share else answer(request))
    done, seconds = timed(loop, *(query(judge) for _ in range(20)))
    assert sum(each.ledger.calls for each in done) / seconds > 40


def test_one_refusal_only_pauses(loop):
    judge = Simulated(lambda r: error(429) if len(judge.times) == 1 else answer(r))
    assert timed(loop, query(judge))[1] < 4


def test_a_limit_that_is_lifted(loop):
    judge = Simulated(RateLimited(5, respond=answer, clock=loop.time))
    timed(loop, query(judge))
    judge.respond = answer
    assert [timed(loop, query(judge))[1] for _ in range(8)][-1] < 2


@pytest.mark.parametrize("delay", [1, 4, 12])
def test_a_server_that_works_on_one_request_at_a_time(loop, delay):
    judge = Simulated(delay=delay, workers=1)
    done, seconds = timed(loop, query(judge), query(judge))
    assert [each.failures for each in done] == [{}, {}]
    assert seconds == pytest.approx(160 * delay, rel=0.01)


@pytest.mark.parametrize("delay", [3, 12])
def test_a_slow_server_that_works_on_many(loop, delay):
    judge = Simulated(delay=delay)
    assert [timed(loop, query(judge))[1] for _ in range(2)][-1] < 6.5 * delay


def test_a_long_retry_after_is_tried_within_a_minute(loop):
    judge = Simulated(lambda request: error(503, retry_after="3600"))
    (first,), _ = timed(loop, query(judge))
    judge.respond = answer
    (during, _), _ = timed(loop, query(judge), asyncio.sleep(50))
    (after,), _ = timed(loop, query(judge))
    assert first.lockout
    assert (during.ledger.calls, len(after.evidence)) == (0, 80)


def test_a_long_query_does_not_hold_up_a_short_one(loop):
    async def short():
        await asyncio.sleep(1)
        await query(judge, [5])
        return len(judge.times)

    judge = Simulated(per_minute=300)
    (_, sent_meanwhile), _ = timed(loop, query(judge, [500]), short())
    assert sent_meanwhile < 20


@pytest.mark.parametrize(("delay", "failures"), [(1.0, {}), (8.0, {"straggler": 1})])
def test_a_round_goes_on_without_a_straggler_and_keeps_its_answer(loop, delay, failures):
    judge = Simulated(lambda r: answer(r)._replace(delay=delay if len(judge.times) == 9 else None))
    (done,), seconds = timed(loop, query(judge, [10, 5, 3], leaves_stragglers=True))
    assert (done.failures, len(done.evidence)) == (failures, 18 - len(failures))
    assert seconds < 2


def test_a_server_that_slows_down_as_a_whole_is_waited_for(loop):
    judge = Simulated(lambda r: answer(r)._replace(delay=5 if len(judge.times) > 10 else None))
    (done,), _ = timed(loop, query(judge, [10, 5, 3], leaves_stragglers=True))
    assert len(done.evidence) == 18


@pytest.mark.parametrize(
    ("value", "seconds"),
    [("2", 2), ("6m0.5s", 360.5), ("20ms", 0.02), ("", None), ("-1", None), ("soon: no", None)],
)
def test_durations(value, seconds):
    assert rate_headers.seconds(value) == seconds


def test_the_token_limit_counts_where_it_is_the_tighter():
    given = {"limit": (500, 30000), "remaining": (499, 2000), "reset": ("120ms", "56s")}
    headers = {
        f"x-ratelimit-{name}-{unit}": str(value)
        for name, values in given.items()
        for unit, value in zip(("requests", "tokens"), values, strict=True)
    }
    quota = rate_headers.quota(headers, tokens=1000)
    assert [quota.seconds_until(calls) for calls in (2, 3, 4)] == [0, 2, 4]
