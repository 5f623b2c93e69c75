"""What a result says of lost and late calls, and the options that go to a judge."""

import itertools
import logging
import threading

import pytest
from support import best, passages, soft, verdict

from eval.mock_server import error, judge
from prp_active import Profile, Reranker
from prp_active.judges import OpenAIJudge
from prp_active.strategies import Ranking, Search, Strategy

TEXTS = passages(12)


def test_the_order_of_lost_calls_does_not_change_their_explanation():
    def explained(*faults):
        replies = iter([0.9, *faults])
        reranker = Reranker(lambda query, a, b: next(replies), 1, 3, "bubblesort")
        return reranker.rerank("q", TEXTS).degraded

    assert "1 x unusable answer" in explained(None, 7)
    assert explained(None, 7) == explained(7, None)


@pytest.mark.parametrize(("every", "is_degraded"), [(2, True), (10, False)])
def test_losing_over_a_fifth_of_the_calls(server, caplog, every, is_degraded):
    turns = itertools.count(1)
    server.respond = lambda request: error(503) if next(turns) % every == 0 else judge(request)
    result = Reranker("openai:m", 3, 60, "allpairs").rerank("q", TEXTS)
    warnings = [each.message for each in caplog.records if each.levelno == logging.WARNING]
    assert result.failures
    assert ["HTTP 503" in each and result.degraded in each for each in warnings] == [
        True
    ] * is_degraded
    assert bool(result.degraded) == is_degraded


def test_a_passage_that_goes_unread(server, caplog):
    flagged = error(403, "Your input was flagged")
    server.respond = lambda request: flagged if TEXTS[0] + '"' in str(request) else judge(request)
    result = Reranker("openai:m", 3, 66, "allpairs").rerank("q", TEXTS)
    assert result.unseen == [0]
    assert result.degraded.startswith("1 of 12 passages went unread")
    assert "content filter" in caplog.text


def test_a_budget_too_small_to_read_everything_is_no_fault():
    result = Reranker(soft, budget=2).rerank("q", TEXTS)
    assert result.unseen
    assert result.degraded is None


def test_bare_verdicts_are_counted():
    bare, graded = (Reranker(each).rerank("q", TEXTS) for each in (verdict, soft))
    assert (bare.verdicts, graded.verdicts) == (bare.calls, 0)


class TwoRounds(Strategy, Search):
    def __init__(self, takes_late_answers):
        self.takes_late_answers, self.told = takes_late_answers, []

    def default_budget(self, size, top_n):
        return 9

    def start(self, task):
        return self

    def ask(self, limit):
        return [[(0, at) for at in range(1, 9)], [(10, 11)], []][len(self.told)]

    def tell(self, answers):
        self.told.append({max(each.shown): bool(each.evidence) for each in answers})

    def ranking(self):
        return Ranking(range(12))


@pytest.mark.parametrize("takes_late_answers", [True, False])
def test_a_straggler_is_told_when_it_comes(takes_late_answers):
    second_round = threading.Event()

    def slow_over_one(query, *pair):
        if TEXTS[11] in pair:
            second_round.set()
            threading.Event().wait(0.3)
        if TEXTS[5] in pair:
            second_round.wait(30 if takes_late_answers else 2)
        return soft(query, *pair)

    strategy = TwoRounds(takes_late_answers)
    result = Reranker(slow_over_one, strategy=strategy).rerank("q", TEXTS)
    first, second = strategy.told
    assert (first[5], second.get(5, False)) == (not takes_late_answers, takes_late_answers)
    assert (result.failures, result.unseen, result.degraded) == ({}, [9], None)


@pytest.mark.parametrize("made_for", ["", "openai:m", "ChatOpenAI:m"])
def test_a_profile_of_this_model(server, made_for):
    result = Reranker("openai:m", 3, 40, profile=Profile(made_for)).rerank("q", TEXTS)
    assert result.order[:3] == best(TEXTS, 3)


@pytest.mark.parametrize("made_for", ["openai:other", "hf:google/flan-t5-large", "v1"])
def test_a_profile_of_another_model(made_for):
    with pytest.raises(ValueError, match=f"made for {made_for}, and the judge is openai:m"):
        Reranker("openai:m", profile=Profile(made_for))


def test_the_judges_options():
    options = {"requests_per_minute": 90, "request_timeout": 5, "passage_tokens": 64}
    made = Reranker("openai:m", **options).options.judge
    assert {name: getattr(made, name) for name in options} == options
    for refuser, name, value in (
        ("openai:m", "requests_per_minute", 0),
        ("hf:any", "request_timeout", 5),
        (soft, "passage_tokens", 64),
        (OpenAIJudge("m"), "requests_per_minute", 60),
    ):
        with pytest.raises(ValueError, match=name):
            Reranker(refuser, **{name: value})
