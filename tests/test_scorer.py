"""A cross-encoder, or any scoring function, as evidence beside the first stage."""

import pickle
import random
from unittest import mock

import pytest
import torch
import transformers
from hypothesis import assume, given
from hypothesis import strategies as st
from support import CROSS_ENCODER, SMALL_T5, Lister, Rater, best, passages, sigmoid, soft

from eval.mock_server import worth
from eval.quality.strong_judge import ALWAYS_RIGHT, haystack, hidden
from eval.speed.interfaces import interfaces
from prp_active import JudgeError, Profile, Reranker, calibrate
from prp_active.cli import commands
from prp_active.cli.parser import build_parser
from prp_active.judges import CrossEncoder
from prp_active.runtime.deadline import Deadline, OutOfTime

QUERY, PRIOR = "How does a pump move water?", f"hf:{CROSS_ENCODER}"
TEXTS = [
    "Cats purr when they are content.",
    "A pump moves water by spinning an impeller, which flings it outwards into the pipe.",
    "The pump room is closed on Sundays. " * 300,
    "Water boils at 100 degrees.",
]


def noisy(query, texts):
    return [worth(text) + 3 * hidden(text) for text in texts]


def backwards(query, texts):
    return [-worth(text) for text in texts]


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-3), ("auto", 0.15)])
def test_the_scores_are_the_models_own(precision, tolerance):
    tokenizer = transformers.AutoTokenizer.from_pretrained(CROSS_ENCODER)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        CROSS_ENCODER, dtype=torch.float32
    )
    expected = [
        model(**tokenizer(QUERY, text, truncation=True, return_tensors="pt")).logits.item()
        for text in TEXTS
    ]
    found = CrossEncoder(CROSS_ENCODER, precision=precision)(QUERY, TEXTS * 2)
    assert found == pytest.approx(expected * 2, abs=tolerance)


def test_with_no_budget_it_is_a_plain_cross_encoder_reranker():
    reranker = Reranker("hf:never/loaded", 3, budget=0, prior=PRIOR)
    result = pickle.loads(pickle.dumps(reranker)).rerank(QUERY, [*TEXTS, "", "odd \ud800"])
    assert (result.order[0], result.calls) == (1, 0)
    assert result.hits[0].score > 0.9 > 0.1 > result.hits[1].score
    strict = Reranker(Rater(), budget=0, prior=PRIOR, min_relevance=0.5)
    assert [hit.index for hit in strict.rerank(QUERY, TEXTS).hits] == [1]


def test_text_that_spells_a_control_token_stays_text():
    spelled, spaced = CrossEncoder(CROSS_ENCODER)(QUERY, ["a [SEP] pump", "a [ SEP ] pump"])
    assert spelled == spaced


def test_weights_are_shared_and_the_deadline_is_kept():
    scorer = CrossEncoder(CROSS_ENCODER)
    assert scorer.model is CrossEncoder(CROSS_ENCODER).model
    with pytest.raises(OutOfTime), Deadline(1e-9).in_force():
        scorer(QUERY, TEXTS)
    result = Reranker(soft, prior=scorer, timeout=1e-9).rerank(QUERY, TEXTS)
    assert (result.order, result.stop_reason) == ([0, 1, 2, 3], "timeout")
    assert "timeout" in result.error


@pytest.mark.parametrize(
    ("prior", "error", "message"),
    [
        (f"hf:{SMALL_T5}", JudgeError, "must be a cross-encoder"),
        ("hf:", ValueError, "name the cross-encoder"),
        (CROSS_ENCODER, ValueError, "hf:CROSS_ENCODER"),
        (lambda query, texts: [1.0], ValueError, "1 scores for 4 texts"),
        (lambda query, texts: [None] * 4, ValueError, "finite number"),
    ],
)
def test_bad_priors(prior, error, message):
    with pytest.raises(error, match=message):
        Reranker(soft, prior=prior).rerank(QUERY, TEXTS)


@pytest.mark.parametrize(("strategy", "calls"), [("bias-aware", 20), ("listwise", 5)])
def test_the_default_budget_shrinks_and_is_foreseen(strategy, calls):
    scored = []
    reranker = Reranker(
        Lister(), strategy=strategy, prior=lambda *asked: scored.append(asked) or noisy(*asked)
    )
    assert (reranker.estimate("q", passages(100)).calls, scored) == (calls, [])
    assert reranker.rerank("q", passages(100)).calls == calls


@pytest.mark.parametrize(("sureness", "reads_on"), [(8, True), (0.5, False)])
def test_a_sure_judge_that_rejects_the_scorers_leaders_reads_the_rest(sureness, reads_on):
    def felt(text):
        return 4 if "ANSWER" in text else worth(text) / 30 - 4

    judge = Rater(lambda query, first, second: sigmoid(sureness * (felt(first) - felt(second))))
    judge.relevance = lambda query, text: sigmoid(sureness * felt(text))
    texts = [*passages(99), "ANSWER worth=-9"]
    result = Reranker(judge, 5, prior=noisy).rerank("q", texts)
    assert (result.order[0] == 99, result.hits[0].score > 0.9) == (reads_on, reads_on)
    assert (result.calls > 15, not result.unseen) == (reads_on, reads_on)


def test_the_first_stage_still_counts():
    def level(query, texts):
        return [float("worth=0" not in text) for text in texts]

    texts = sorted(passages(30), key=lambda text: text.endswith("=0"))
    reranker = Reranker(lambda q, a, b: sigmoid(0.1 * hidden(a + b)), 1, prior=level)
    assert reranker.rerank("q", texts, [60, *range(29, 0, -1)]).order[0] == 0


@pytest.mark.parametrize("strategy", ["bias-aware", "listwise"])
@pytest.mark.parametrize("criterion", ["more recent", None])
def test_a_strong_judge_overrules_a_scorer_that_seeks_something_else(server, strategy, criterion):
    texts = passages(40)
    reranker = Reranker("openai:m", 5, strategy=strategy, prior=backwards, criterion=criterion)
    result = reranker.rerank("q", texts)
    assert (result.order[0], result.unseen) == (best(texts, 1)[0], [])
    assert len({*result.order[:5]} & {*best(texts, 5)}) >= 4


@pytest.mark.parametrize("name", ["graded", "verdicts, in an order"])
@given(st.integers(0, 12), st.integers(0, 99))
def test_an_answer_that_the_judge_has_seen_is_returned(name, place, seed):
    def scorer(query, texts):
        return [-at for at in range(len(texts))]

    reranker = Reranker(ALWAYS_RIGHT[name], 3, prior=scorer, seed=seed)
    result = reranker.rerank("q", haystack(40, place))
    assume(place not in result.unseen)
    assert place in result.order[:3]


@pytest.mark.parametrize(("scorer_noise", "judge_noise"), [(0.3, 3), (30, 0.5)])
def test_calibrate_weighs_the_scorer_against_the_judge(scorer_noise, judge_noise):
    def judge(query, first, second):
        a, b = (worth(text) + judge_noise * hidden(text) for text in (first, second))
        return sigmoid(a - b)

    def scorer(query, texts):
        return [worth(text) + scorer_noise * hidden(text[::-1]) for text in texts]

    rng = random.Random(0)
    pairs = [
        (f"q{at // 4}", *(f"{at} worth={value:.2f}" for value in sorted(gauss, reverse=True)))
        for at, gauss in enumerate([rng.gauss(), rng.gauss()] for _ in range(200))
    ]
    profile = calibrate(judge, pairs, prior=scorer, covariates=()).profile
    assert profile.scorer_share > 2 if scorer_noise < 1 else profile.scorer_share < 0.3
    profile.save("profile.json")
    assert Profile.load("profile.json") == profile


def test_a_profiles_share_is_used():
    def order(share):
        profile = Profile(scorer_share=share)
        return Reranker(soft, 3, 40, prior=noisy, profile=profile).rerank("q", texts).order

    texts = passages(30)
    assert order(100)[10:] != order(0)[10:]


@pytest.mark.parametrize(
    ("flags", "prior"),
    [
        ([], PRIOR),
        (["--prior", "bm25"], "bm25"),
        (["--budget", "0"], None),
        (["--criterion", "more recent"], None),
        (["--judge", "openai:m"], None),
    ],
)
def test_the_command_line_pairs_its_default_judge_with_a_cross_encoder(flags, prior, server):
    with mock.patch("prp_active.cli.commands.Reranker") as made:
        commands._reranker(build_parser().parse_args(["rerank", "q", *flags]))
    assert made.call_args.kwargs.get("prior") == prior


@pytest.mark.parametrize("options", [{"prior": PRIOR}, {"strategy": "listwise"}], ids=str)
def test_through_every_interface(options, server):
    texts = [f"{text} worth={9 * (at == 1)}" for at, text in enumerate(TEXTS)]
    for name, run in interfaces("openai:m", QUERY, texts, top_n=1, **options):
        assert "impeller" in str(run()), name
