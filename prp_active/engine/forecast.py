"""What a rerank will cost, from a rehearsal of its strategy, and how it fits a token budget."""

import math
from collections import Counter
from dataclasses import replace
from itertools import chain
from statistics import fmean

import numpy as np

from prp_active.engine.ledger import Tariff
from prp_active.engine.presenter import Presenter
from prp_active.evidence import Answer, Choices, Evidence, Question, contrasts
from prp_active.model.arrays import standardised
from prp_active.result import Estimate
from prp_active.strategies.base import Strategy, Task

# Less of a passage than this tells the judge too little to be worth a call.
_LEAST_EXCERPT_TOKENS = 32
_MOST_PRICED_PASSAGES = 100
# The leaders are not known yet, and may be longer than the others.
_PLANNED_SHARE = 0.97
_MOST_TRIES = 4


def rehearse(strategy: Strategy, task: Task, are_verdicts: bool) -> list[list[Question]]:
    """The rounds that the strategy asks of an imagined judge, which finds one clear answer."""
    rng = np.random.default_rng(0)
    worths = 0.5 * task.strength + rng.standard_normal(task.size)
    if task.scorer is not None:
        worths += standardised(task.scorer)
    worths[worths.argmax()] += 2
    search = strategy.start(replace(task, rng=rng, similarity=np.eye))

    def answer(question: Question) -> list[Answer]:
        shown = tuple(rng.permutation(question).tolist())
        if len(shown) > 2:
            values = 1.5 * rng.normal(worths[list(shown)], 0.5)
            order = tuple(np.argsort(-values).tolist())
            logits = () if are_verdicts else tuple(values[list(order)].tolist())
            return contrasts(shown, Choices(order, len(order), logits))
        gap = worths[shown[0]] - worths[list(shown[1:])].sum()
        logit = float(1.5 * rng.normal(gap, 0.5))
        return contrasts(shown, Evidence.verdict(logit > 0) if are_verdicts else Evidence(logit))

    rounds: list[list[Question]] = []
    left = task.budget
    while left and (questions := search.ask(left)):
        search.tell([*chain(*map(answer, questions))])
        rounds.append(questions)
        left -= len(questions)
    return rounds


class Forecast:
    def __init__(self, strategy: Strategy, presenter: Presenter, tariff: Tariff) -> None:
        self._strategy, self._presenter, self._tariff = strategy, presenter, tariff

    def estimate(self, task: Task) -> Estimate:
        rounds = rehearse(self._strategy, task, self._tariff.gives_verdicts)
        return Estimate(sum(map(len, rounds)), len(rounds), round(self._tokens(rounds)))

    def _tokens(self, rounds: list[list[Question]]) -> float:
        """At the mean price of each size of question, since the real leaders are not known."""
        sizes, items = Counter(map(len, chain(*rounds))), sorted({*chain(*chain(*rounds))})
        items = items[:: len(items) // _MOST_PRICED_PASSAGES + 1]
        counted = 0.0
        for size, calls in sizes.items():
            groups = np.resize(items, (math.ceil(len(items) / size), size)).tolist()
            counted += calls * fmean(self._presenter.count_prompt(tuple(one)) for one in groups)
        return self._tariff.expected(counted, sizes.total())

    def fitted(self, task: Task, token_budget: float) -> Task:
        """Shortens the presenter's excerpts until the plan fits. Only then are calls cut."""
        # Calls past the strategy's own budget gain less than the text that they would cost.
        usual = self._strategy.default_budget(task.size, task.top_n)
        plan = replace(task, budget=usual, is_budget_default=True) if task.budget > usual else task
        rounds = rehearse(self._strategy, plan, self._tariff.gives_verdicts)
        target = _PLANNED_SHARE * token_budget
        if self._tokens(rounds) <= target or self._shorten(rounds, target):
            return task
        affordable = int(sum(map(len, rounds)) * token_budget / self._tokens(rounds))
        return replace(task, budget=min(task.budget, affordable), is_budget_default=False)

    def _shorten(self, rounds: list[list[Question]], target: float) -> bool:
        """Caps the excerpts as high as `target` allows. False if even the shortest pass it."""
        presenter, reads = self._presenter, [*chain(*chain(*rounds))]
        size = {item: presenter.judge.count_tokens(presenter.excerpt(item)) for item in {*reads}}
        sizes = np.array([size[item] for item in reads])
        caps = np.geomspace(_LEAST_EXCERPT_TOKENS, sizes.max(initial=_LEAST_EXCERPT_TOKENS), 200)
        savings = self._tariff.expected(1, 0) * (sizes - caps[:, None]).clip(0).sum(1)
        excess, fitting = self._tokens(rounds) - target, []
        # An excerpt is whole sentences and falls short of its cap, so each try corrects the next.
        for _ in range(_MOST_TRIES):
            presenter.most_tokens = int(caps[savings >= excess].max(initial=caps[0]))
            miss = self._tokens(rounds) - target
            fitting += [presenter.most_tokens] * (miss <= 0)
            excess += miss
        presenter.most_tokens = max(fitting, default=_LEAST_EXCERPT_TOKENS)
        return self._tokens(rounds) <= target
