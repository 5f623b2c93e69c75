"""Questions about groups: how replies are read, what the model makes of them, and the search."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SMALL_CHAT, SMALL_T5, Lister, Rater, best, passages, soft

from eval.mock_server import completion, judge, worth
from eval.quality.strong_judge import haystack, hidden
from prp_active import Reranker
from prp_active.evidence import Choices, contrasts
from prp_active.judges.forms.group import Group
from prp_active.model.belief import Model
from prp_active.model.groups import GroupBelief
from prp_active.model.task import Task
from prp_active.strategies import Listwise


@pytest.mark.parametrize(
    ("reply", "order", "leading"),
    [
        ("C > A > E > B > D", (2, 0, 4, 1, 3), 5),
        ("[C] > [A] > [E] > [B] > [D]", (2, 0, 4, 1, 3), 5),
        ("c, a, e", (2, 0, 4), 3),
        ("**Ranking:** Passage C > Passage A", (2, 0), 2),
        ("1. Passage C\n2. Passage A\n3. Passage B", (2, 0, 1), 3),
        ("1. C - it names the part\n2. A - close\n", (2, 0), 2),
        ("C > A > E > B > D\n\nPassage D is off topic, and A is vague.", (2, 0, 4, 1, 3), 5),
        ("<think>A > B > C, or not</think>E > D", (4, 3), 2),
        ("Passage D is the most relevant.", (3,), 1),
        ("C > A > C > B", (2, 0, 1), 2),
        ("C > Z > B > A", (2, 1, 0), 1),
        ("H > B > A", (1, 0), 0),
    ],
)
def test_a_list_gives_the_evidence_that_it_holds(reply, order, leading):
    assert Group(5).read_text(reply) == Choices(order, leading)


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "I cannot rank these.",
        "A good answer needs more context.",
        "From least to most relevant: A > B > C",
        "Irrelevant: B, D",
        "Z",
        "3 > 1 > 2",
    ],
)
def test_what_is_no_list_moves_nothing(reply):
    assert Group(5).read_text(reply) is None


@given(st.lists(st.integers(-2, 9), max_size=12))
def test_no_contrast_goes_against_the_list(places):
    shown = (10, 11, 12, 13, 14)
    for answer in contrasts(shown, Group(5).read_value(places)):
        if answer.evidence:
            winner, loser = map(shown.index, answer.shown)
            assert places.index(winner) < [*places, loser].index(loser)


def belief_about(size):
    task = Task(np.zeros(size), np.zeros(size), 1, 1, np.random.default_rng(0))
    return GroupBelief(task, Model(similarity=0, heavy_tails=False, tau=0.3), size, size)


def test_a_ranked_list_gives_the_posterior_that_sampling_does():
    belief, rng = belief_about(4), np.random.default_rng(0)
    prior = belief.posterior
    answers = contrasts((2, 0, 3, 1), Choices((1, 3, 0, 2), 4))
    belief.update(answers)

    draws = rng.multivariate_normal(*prior, 400_000)
    noise = rng.normal(0, belief._noises()[0] / np.sqrt(2), (len(draws), 4))
    gaps = [draws @ belief._row_of(one) + noise[:, one.shown] @ (1, -1) for one in answers]
    kept = draws[np.all(np.array(gaps) > 0, 0), :4]
    assert belief.posterior.mean[:4] == pytest.approx(kept.mean(0), abs=0.04)
    assert belief.posterior.covariance[:4, :4] == pytest.approx(np.cov(kept.T), abs=0.06)


def test_a_bias_for_the_middle_slots_is_learned_and_removed():
    belief, rng = belief_about(5), np.random.default_rng(0)
    worths, slots = np.linspace(1, -1, 5), np.array([-1.5, 0.5, 1.5, 0.5, -1.0])
    # The worst passage has the best slot in two calls of three.
    for call in range(18):
        shown = rng.permutation(5) if call % 3 == 0 else np.insert(rng.permutation(4), 2, 4)
        logits = Group(5).read_logits((worths[shown] + slots).tolist())
        belief.update(contrasts(tuple(shown.tolist()), logits))
    assert np.corrcoef(belief.scores(), worths)[0, 1] > 0.98


class FindsTheAnswer:
    def __init__(self, otherwise):
        self.otherwise = otherwise

    def __call__(self, query, *texts):
        return float(self.rank(query, texts)[0] == 0)

    def rank(self, query, texts):
        def place(at):
            return "ANSWER" not in texts[at], self.otherwise(texts, at)

        return sorted(range(len(texts)), key=place)


OTHERWISE = {
    "in an order": lambda texts, at: hidden(texts[at]),
    "at random": lambda texts, at: hidden(f"{texts} {at}"),
    "as shown": lambda texts, at: at,
}


@pytest.mark.parametrize("name", OTHERWISE)
@given(st.data(), st.sampled_from([1, 5, 10]), st.sampled_from([5, 10, None]))
def test_the_only_answer_comes_first(name, data, top_n, group_size):
    size = data.draw(st.integers(2, 30) | st.integers(2, 200))
    place = data.draw(st.integers(0, size - 1))
    scores = data.draw(st.sampled_from([None, [500, *range(size, 1, -1)]]))
    reranker = Reranker(
        FindsTheAnswer(OTHERWISE[name]), top_n, None, Listwise(group_size=group_size)
    )
    result = reranker.rerank("q", haystack(size, place, 4), scores)
    assert (result.order[0], result.unseen) == (place, [])


@given(st.integers(2, 60))
def test_a_judge_that_repeats_the_order_shown_changes_nothing(size):
    echo = FindsTheAnswer(OTHERWISE["as shown"])
    assert Reranker(echo, strategy="listwise").rerank("q", passages(size)).order == [*range(size)]


def test_a_decisive_first_stage_holds_against_lists_at_random():
    reranker = Reranker(FindsTheAnswer(OTHERWISE["at random"]), 5, strategy="listwise")
    scores = [30, *np.linspace(9, 8, 19)]
    results = [reranker.rerank(f"q{seed}", passages(20, seed), scores) for seed in range(30)]
    assert sum(0 in result.order[:5] for result in results) >= 27


@pytest.mark.parametrize(("size", "top_n", "calls"), [(20, 5, 4), (100, 10, 11)])
def test_the_default_reads_everything_in_three_rounds(size, top_n, calls):
    result = Reranker(Lister(), top_n, strategy="listwise").rerank("q", passages(size))
    assert (result.calls, result.rounds, result.unseen) == (calls, 3, [])


def test_groups_are_shuffled_by_the_seed():
    def shown(seed):
        return Reranker(Lister(), 5, 1, "listwise", seed).rerank("q", passages(12)).trace[0].shown

    assert shown(0) == shown(0) != shown(1)
    assert sorted(shown(0)) == [*range(12)] != [*shown(0)]


def without_logprobs(request):
    request.pop("logprobs", None)
    return judge(request)


@pytest.mark.parametrize("respond", [judge, without_logprobs], ids=["logits", "lists"])
def test_a_server_with_the_cache_the_trace_and_a_threshold(server, respond):
    server.respond = respond
    texts = [f"note {at} worth={value}" for at, value in enumerate([-9] * 27 + [6, 12, 9])]
    random.Random(0).shuffle(texts)
    reranker = Reranker("openai:m", 5, strategy="listwise", cache="c.db", min_relevance=0.5)
    result = reranker.rerank("q", texts)
    assert sorted(worth(hit.text) for hit in result.hits) == [6, 9, 12]
    assert min(hit.score for hit in result.hits) > 0.9
    assert "in a group" in result.explain()

    server.requests.clear()
    again = reranker.rerank("q", texts)
    assert (again.order, again.cached, server.requests) == (result.order, result.calls, [])


def test_lost_and_broken_replies_leave_nothing_unread(server):
    def respond(request):
        is_broken = len(server.requests) in (2, 3)
        return completion(request, "Let me see.") if is_broken else without_logprobs(request)

    server.respond, texts = respond, passages(60)
    result = Reranker("openai:m", 3, strategy="listwise").rerank("q", texts)
    assert (result.order[0], result.unseen) == (best(texts, 1)[0], [])


@pytest.mark.parametrize("context", [2048, 4096, 32_000])
def test_groups_fit_the_context(server, context):
    texts = [f"{text}. " + f"Row {at} of the table. " * 150 for at, text in enumerate(passages(20))]
    reranker = Reranker("openai:m", 5, strategy="listwise", context_tokens=context)
    result = reranker.rerank("q", texts)
    assert max(call.prompt_tokens for call in result.trace) < context
    assert (max(len(call.shown) for call in result.trace) == 20) == (context == 32_000)


@given(st.integers(300, 6000))
def test_a_token_budget_is_never_passed(tokens):
    texts = [f"{text} " + "and so on " * 30 for text in passages(30)]
    result = Reranker(Lister(), 5, strategy="listwise", token_budget=tokens).rerank("q", texts)
    assert result.tokens <= tokens


@pytest.mark.parametrize("model", [SMALL_T5, SMALL_CHAT])
def test_a_local_model_gives_every_labels_logit(model):
    result = Reranker(f"hf:{model}", 2, 2, "listwise").rerank("pumps", passages(10))
    assert [len(call.shown) for call in result.trace] == [5, 5]
    assert model == SMALL_CHAT or all(len(call.answer.logits) == 5 for call in result.trace)


def test_a_function_must_be_able_to_rank():
    for function in (soft, Rater()):
        with pytest.raises(ValueError, match=r"rank\(query, texts\)"):
            Reranker(function, strategy="listwise")


def test_the_peers():
    texts = passages(50)
    window = Reranker(Lister(), 10, strategy="sliding-window").rerank("q", texts)
    assert (window.order[:10], window.calls, window.rounds) == (best(texts, 10), 4, 4)
    pointwise = Reranker(Rater(), 3, strategy="pointwise").rerank("q", texts[:20])
    assert (pointwise.calls, pointwise.rounds) == (20, 1)
    assert min(worth(hit.text) for hit in pointwise.hits) >= worth(texts[best(texts[:20], 3)[2]])
