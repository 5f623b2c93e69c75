"""The default strategy on the lists that RAG users bring: one answer, any judge."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import Lister, Rater, Recorder, best, passages, sigmoid, soft, verdict

from eval.mock_server import completion, worth
from eval.quality import rag_lists
from eval.quality.strong_judge import ALWAYS_RIGHT, TOPICS, haystack, hidden
from prp_active import Reranker
from prp_active.judges import OpenAIJudge


def rating(judge):
    rater = Recorder(judge)
    rater.relevance = lambda query, text: judge(query, text, "") if "ANSWER" in text else 0.02
    return rater


@pytest.mark.parametrize("name", ALWAYS_RIGHT)
@given(st.data(), st.sampled_from([1, 3, 5, 10]), st.sampled_from([0, 4]), st.booleans())
def test_the_only_answer_comes_first(name, data, top_n, near_copies, can_rate):
    size = data.draw(st.integers(2, 30) | st.integers(2, 200))
    place = data.draw(st.integers(0, size - 1))
    scores = data.draw(st.sampled_from([None, [50, *range(size, 1, -1)]]))
    judge = rating(ALWAYS_RIGHT[name]) if can_rate else ALWAYS_RIGHT[name]
    result = Reranker(judge, top_n).rerank("q", haystack(size, place, near_copies), scores)
    assert (result.order[0], result.unseen) == (place, [])


@pytest.mark.parametrize(
    ("judge", "size", "top_n", "calls", "rounds"),
    [
        (soft, 100, 10, 81, 3),
        (soft, 20, 5, 20, 3),
        (verdict, 100, 10, 131, 6),
        (verdict, 20, 5, 30, 6),
    ],
)
def test_the_default_budget_follows_the_list_and_the_answers(judge, size, top_n, calls, rounds):
    result = Reranker(judge, top_n).rerank("q", passages(size))
    assert (result.calls, result.rounds, result.stop_reason) == (calls, rounds, "budget")


@pytest.mark.parametrize(
    ("size", "budget", "depth"), [(300, None, 200), (300, 400, 300), (100, 70, 100)]
)
def test_it_reads_down_to_the_stated_depth(size, budget, depth):
    assert Reranker(soft, budget=budget).rerank("q", passages(size)).unseen == [*range(depth, size)]


def test_a_small_budget_says_what_it_left_unread():
    judge, texts = Recorder(), passages(60)
    result = Reranker(judge, budget=12).rerank("q", [*texts, " "])
    shown = {text for pair in judge.asked for text in pair}
    assert result.unseen == [at for at, text in enumerate(texts) if text not in shown] != []


def test_a_passage_whose_call_was_lost_is_shown_again():
    texts, right = haystack(20, 17), ALWAYS_RIGHT["ties"]
    judge = Recorder(lambda *asked: None if len(judge.asked) <= 10 else right(*asked))
    result = Reranker(judge, 5, max_concurrency=1).rerank("q", texts)
    assert (result.order[0], result.unseen) == (17, [])


@given(st.integers(2, 40), st.none() | st.integers(2, 30), st.sampled_from([0.0, 1.0, 0.9]))
def test_a_judge_that_always_picks_one_slot_changes_nothing(size, budget, answer):
    result = Reranker(lambda *_: answer, budget=budget).rerank("q", passages(size))
    assert result.order == list(range(size))


def unsure(query, first, second):
    return sigmoid(0.3 * (hidden(first) - hidden(second) + hidden(first + second)))


@pytest.mark.parametrize("scores", [None, [30, *np.linspace(9, 8, 19)]], ids=["order", "scores"])
def test_a_decisive_first_stage_holds_against_an_unsure_judge(scores):
    lists = [[f"{query} {text}" for text in haystack(20, 0)] for query in range(30)]
    assert {Reranker(unsure, 5).rerank("q", texts, scores).order[0] for texts in lists} == {0}


def test_a_flat_first_stage_yields_to_a_strong_judge():
    texts = passages(20)
    found = Reranker(soft, 5, 60).rerank("q", texts, np.linspace(9, 8, 20))
    assert found.order[:5] == best(texts, 5)


@pytest.mark.parametrize("case", rag_lists.TUNING, ids=lambda case: case[0])
def test_the_recorded_weak_judge_does_no_harm(case, benchmarks):
    assert rag_lists.replayed(case, "probabilities")["gain"] > -0.02


@pytest.mark.parametrize("setting", ["verdicts", "lists"])
def test_a_weak_judge_that_hides_its_doubt_does_little_harm(setting, benchmarks):
    assert rag_lists.replayed(rag_lists.TUNING[1], setting, seeds=[0, 1])["gain"] > -0.07


@pytest.mark.parametrize("strategy", ["bias-aware", "listwise"])
@pytest.mark.parametrize("is_relevant", [True, False])
def test_a_winner_passes_a_decisive_first_stage_unless_it_is_rejected(strategy, is_relevant):
    judge = Lister(verdict)
    judge.relevance = lambda query, text: float(is_relevant and worth(text) == 19)
    texts = sorted(passages(20), key=lambda text: worth(text) != 18)
    reranker = Reranker(judge, 5, strategy=strategy)
    first = reranker.rerank("q", texts, [90, *np.linspace(9, 8, 19)]).order[0]
    assert worth(texts[first]) == (19 if is_relevant else 18)


class VerdictRater:
    __call__ = staticmethod(verdict)

    def relevance(self, query, text):
        return worth(text) > 0


def scores_of(judge, worths, **options):
    hits = Reranker(judge, 5, **options).rerank("q", [f"worth={value}" for value in worths]).hits
    return [hit.score for hit in hits]


@pytest.mark.parametrize("strategy", ["bias-aware", "hybrid"])
@pytest.mark.parametrize("judge", [Rater(), VerdictRater()], ids=["probabilities", "verdicts"])
def test_scores_can_be_merged_and_cut(judge, strategy):
    assert max(scores_of(judge, [-9, -8, -8.5, -10, -9.5], strategy=strategy)) < 0.1
    assert min(scores_of(judge, [9, 8, 8.5, 10, 9.5], strategy=strategy)) > 0.9
    assert scores_of(judge, [-9], strategy=strategy)[0] < 0.1
    first, second, *_ = scores_of(judge, [*range(-27, -8), 9], strategy=strategy)
    assert first > 0.9 > 0.1 > second


def test_a_lone_candidate_takes_one_call_and_never_scores_one_unrated():
    assert Reranker(Rater()).rerank("q", ["worth=3"]).calls == 1
    assert scores_of(soft, [9]) == scores_of(Rater(), [9], strategy="mohajer") == [0.5]


@pytest.mark.parametrize(
    ("size", "top_n", "budget"), [(20, 5, None), (100, 10, None), (100, 10, 30)]
)
def test_about_a_tenth_of_the_calls_are_ratings(size, top_n, budget):
    judge = Rater()
    result = Reranker(judge, top_n, budget).rerank("q", passages(size))
    assert sum(len(asked) == 1 for asked in judge.asked) == round(result.calls / 10)


def test_min_relevance_under_a_criterion(server):
    def respond(request):
        prompt = request["messages"][-1]["content"]
        if "Passage B:" not in prompt:
            return completion(request, "Yes" if "pumps" in prompt else "No")
        first, second = map(worth, prompt.split("Passage B:"))
        return completion(request, "AB"[first < second])

    server.respond = respond
    texts = [f"{'pumps' if year % 2 else 'cats'} worth={year}" for year in range(12)]
    reranker = Reranker("openai:m", 2, 60, criterion="more recent", min_relevance=0.5)
    assert [hit.index for hit in reranker.rerank("q", texts).hits] == [11, 9]


def test_a_judge_that_finds_nothing_relevant_keeps_the_order_and_says_so(server):
    server.respond = lambda request: completion(
        request, "Neither." if "Passage B:" in request["messages"][-1]["content"] else "No"
    )
    result = Reranker("openai:m", 5).rerank("cheers, that helped", passages(20))
    assert result.order == list(range(20))
    assert "no passage better" in result.error
    assert result.hits[0].score < 0.1


def test_a_chat_history_and_long_passages_fit_a_small_server(server):
    history = "user: tell me more about the 2024 range\n" * 600 + "user: how long is the warranty?"
    texts = [
        f"{text}. " + f"Row {at}: 1,024 and 2,048. " * 900 for at, text in enumerate(passages(6))
    ]
    result = Reranker(OpenAIJudge("m"), 2).rerank(history, texts)
    prompts = [request["messages"][-1]["content"] for request in server.requests]
    assert result.order[:2] == best(texts, 2)
    assert all("how long is the warranty?" in prompt for prompt in prompts)
    assert max(map(len, prompts)) < 3.5 * 4096


def test_a_shared_notice_does_not_make_passages_look_alike():
    notice = "".join(f"Clause {number} of this notice binds every reader. " for number in range(14))
    texts = [f"{TOPICS[at % 7]} item{at} worth={at * 7 % 20}" for at in range(20)]
    plain, prefixed = (
        Reranker(soft, 5, 8).rerank("q", [opening + text for text in texts]).order
        for opening in ("", notice)
    )
    assert prefixed == plain
