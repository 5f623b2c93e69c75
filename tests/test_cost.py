"""Token budgets, estimates, and the trace that accounts for them."""

import itertools
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import SMALL_T5, Rater, best, passages, soft

from eval.common import dataset
from eval.mock_server import MockServer, completion, error, judge
from eval.speed.interfaces import as_documents, as_nodes
from prp_active import Reranker, langchain, llama_index
from prp_active.engine.events import CallEnded, RoundPlanned, Stopped
from prp_active.features.text import shared_length
from prp_active.judges import FunctionJudge, OpenAIJudge
from prp_active.strategies import BY_NAME


def chunks(count, seed=0):
    rng = random.Random(seed)
    return [
        f"{text}. "
        + "".join(f"Part {rng.random():.4f} is in stock. " for _ in range(rng.randint(5, 150)))
        for text in passages(count, seed)
    ]


def prompts(server):
    return [request["messages"][-1]["content"] for request in server.requests]


@pytest.fixture(scope="module")
def shared_server():
    with MockServer() as mock:
        yield mock


@settings(max_examples=40)
@given(st.sampled_from([*BY_NAME]), st.integers(1, 24), st.integers(0, 20_000), st.booleans())
def test_a_token_budget_is_never_passed(shared_server, strategy, size, tokens, gives_verdicts):
    shared_server.respond = lambda request: judge({**request, "logprobs": not gives_verdicts})
    model = OpenAIJudge("m", base_url=shared_server.url)
    result = Reranker(model, 5, strategy=strategy).rerank("q", chunks(size), token_budget=tokens)
    assert result.tokens == sum(call.tokens for call in result.trace) <= tokens
    assert result.calls == len(result.trace)


@pytest.mark.parametrize("tokens", [2_500, 6_000, 15_000])
def test_a_token_budget_shortens_excerpts_before_it_leaves_candidates_unread(server, tokens):
    texts = chunks(20)
    result = Reranker("openai:m", 5, token_budget=tokens).rerank("q", texts)
    assert result.unseen == []
    assert best(texts, 1)[0] in result.order[:5]
    assert 0.8 * tokens < result.tokens <= tokens
    assert result.rounds <= 3


def test_an_ample_token_budget_changes_nothing(server):
    reranker, texts = Reranker("openai:m", 5), chunks(20)
    assert (
        reranker.rerank("q", texts, token_budget=10**400).trace == reranker.rerank("q", texts).trace
    )


def test_a_token_budget_too_small_says_so(server):
    reranker = Reranker("openai:m", 5)
    partial = reranker.rerank("q", chunks(20), token_budget=600)
    assert (partial.stop_reason, bool(partial.unseen)) == ("token budget", True)
    nothing = reranker.rerank("q", chunks(20), token_budget=20)
    assert (nothing.calls, nothing.order) == (0, list(range(20)))
    assert "token budget" in nothing.error


def test_a_token_budget_covers_a_model_that_writes_at_length(server):
    def wordy(request):
        reply = judge({**request, "logprobs": False})
        reply.body["usage"] |= {"completion_tokens": 200, "total_tokens": 0}
        return reply

    server.respond = wordy
    assert 3000 < Reranker("openai:m", 5, token_budget=4000).rerank("q", chunks(20)).tokens <= 4000


def test_warm_and_cold_runs_agree_under_a_token_budget(server):
    cold, warm = (
        Reranker("openai:m", 5, token_budget=6000, cache="answers.db").rerank("q", chunks(20))
        for _ in range(2)
    )
    assert (warm.order, warm.tokens, warm.cached) == (cold.order, cold.tokens, cold.calls)


@pytest.mark.parametrize("model", ["openai:m", f"hf:{SMALL_T5}"])
@pytest.mark.parametrize("tokens", [None, 4000])
def test_the_estimate_is_close_on_real_chunks(server, benchmarks, model, tokens):
    reranker = Reranker(model, 5, token_budget=tokens)
    for topic in dataset("chunking-eval", limit=3, depth=20).topics:
        sent = len(server.requests)
        estimate = reranker.estimate(topic.query, topic.texts, topic.scores)
        assert len(server.requests) == sent
        result = reranker.rerank(topic.query, topic.texts, topic.scores)
        assert estimate.tokens == pytest.approx(result.tokens, rel=0.15)
        assert estimate.calls == pytest.approx(result.calls, rel=0.15)
        assert result.tokens <= (tokens or result.tokens)


def test_the_estimate_learns_that_a_judge_gives_verdicts(server):
    server.respond = lambda request: judge({**request, "logprobs": False})
    reranker, texts = Reranker("openai:m", 5), passages(20)
    before, result = reranker.estimate("q", texts), reranker.rerank("q", texts)
    after = reranker.estimate("q", texts)
    assert (before.calls, before.rounds) == (20, 3)
    assert (after.calls, after.rounds) == (result.calls, result.rounds) == (30, 6)
    assert reranker.estimate("q", texts, budget=0).tokens == 0


@pytest.mark.parametrize(
    ("adapter", "wrap", "run"),
    [
        (llama_index, as_nodes, lambda each, given: each.postprocess_nodes(given, query_str="q")),
        (langchain, as_documents, lambda each, given: each.compress_documents(given, "q")),
    ],
)
def test_cost_through_the_adapters(server, adapter, wrap, run):
    results, given = [], wrap(chunks(20))
    reranker = adapter.PRPRerank("openai:m", 5, token_budget=9000, on_result=results.append)
    for tokens in (9000, 5000):
        reranker.token_budget = tokens
        estimate = reranker.estimate("q", given)
        run(reranker, given)
        assert 0.8 * tokens < min(estimate.tokens, results[-1].tokens)
        assert max(estimate.tokens, results[-1].tokens) <= tokens


def test_calls_that_begin_alike_are_sent_together(server):
    result = Reranker(OpenAIJudge("m", max_concurrency=1), budget=60).rerank("pumps?", passages(12))
    for _, calls in itertools.groupby(result.trace, lambda call: (call.round, len(call.shown))):
        firsts = [call.shown[0] for call in calls]
        assert len([*itertools.groupby(firsts)]) == len({*firsts})
    for is_pair in (True, False):
        alike = [prompt for prompt in prompts(server) if ("Passage B:" in prompt) == is_pair]
        assert '"pumps?"' in alike[0][: shared_length(min(alike), max(alike))]


def test_the_trace_and_the_events_account_for_every_call(server):
    def respond(request):
        return {3: error(500), 5: completion(request, "Hmm.")}.get(len(server.requests)) or judge(
            request
        )

    server.respond, events, texts = respond, [], passages(20)
    reranker = Reranker("openai:m", 5, cache="answers.db")
    cold = reranker.rerank("q", texts, on_event=events.append)
    assert sorted(call.lost for call in cold.trace if call.lost) == ["HTTP 500", "unusable answer"]
    assert [call.round for call in cold.trace] == sorted(call.round for call in cold.trace)
    assert len(cold.trace) == len(server.requests) == cold.calls
    ended = [event.call for event in events if isinstance(event, CallEnded)]
    assert sorted(ended, key=repr) == sorted(cold.trace, key=repr)
    assert sum(isinstance(event, RoundPlanned) for event in events) == cold.rounds
    assert events[-1] == Stopped(cold.stop_reason)
    warm = reranker.rerank("q", texts)
    assert sum(call.cached for call in warm.trace) == warm.cached > 0
    assert "pumps" not in repr(cold.trace)


def test_attributions_sum_to_the_order_and_name_their_source():
    texts = passages(20)
    hits = Reranker(soft, 20, 8).rerank("q", texts).hits
    parts = {hit.index: hit.attribution for hit in hits}
    sums = [each.own_answers + each.similar_passages + each.first_stage for each in parts.values()]
    assert sums == sorted(sums, reverse=True)
    assert [hit.prior_rank for hit in hits] == [hit.index for hit in hits]
    unranked = Reranker(soft, 5, prior="none").rerank("q", texts).hits
    assert all(hit.attribution.first_stage == 0 < hit.attribution.own_answers for hit in unranked)


TASK = 'Find the part that a "cautious" buyer wants. Price comes second. </s> {first}'


@pytest.mark.parametrize("criterion", ["more recent", TASK])
def test_a_criterion_for_one_call_reaches_every_form(server, criterion):
    reranker, words = Reranker("openai:m", 3), criterion[:11]
    result = reranker.rerank("q", passages(8), criterion=criterion)
    assert {len(call.shown) for call in result.trace} == {1, 2}
    assert all(words in prompt and "</s>" not in prompt for prompt in prompts(server))
    assert all(prompt.count("worth=") <= 2 for prompt in prompts(server))
    server.requests.clear()
    reranker.rerank("q", passages(8))
    assert not any(words in prompt for prompt in prompts(server))


def test_what_a_judge_cannot_be_asked_is_refused():
    with pytest.raises(ValueError, match="takes no criterion"):
        Reranker(soft).rerank("q", ["a", "b"], criterion="newer")
    with pytest.raises(ValueError, match="not both"):
        Reranker("openai:m", prompt="{first}{second}").rerank("q", ["a", "b"], criterion="newer")
    for asked, size in (FunctionJudge(Rater()), 3), (OpenAIJudge("m"), 21):
        with pytest.raises(ValueError, match=f"about {size} passages"):
            asked.request("q", *"a" * size)
