"""Replayed: four LLM judges' biases on Vicuna80, and how often their best answer is people's.

The verdicts (model-labelled) and people's votes are those of bcdnlp/PRD: 80 questions, five answers
each, every ordered pair. A profile is always made on the half of the questions that is not scored.
"""

import csv
import random
from collections import defaultdict
from functools import cache
from itertools import combinations, permutations, product

import numpy as np

from eval.common import benchmark, run_suite, with_gain, with_interval
from prp_active import Reranker, calibrate, files
from prp_active.judges import FunctionJudge
from prp_active.strategies import BiasAware

JUDGES = ("gpt4", "gpt35", "claude", "bard")
PEOPLE = "human"
FIRST_WINS = {"1": 1.0, "2": 0.0, "3": 0.5}
BUDGETS, SEEDS, PAIRS = (5, 10, 20), 4, 60
COUNTING = "counting wins"


class Recording:
    """Questions and answers go by their texts, which is all that a judge is given."""

    def __init__(self, folder):
        def records(name):
            return (record for _, record in files.read_records(folder / name))

        questions = {str(each["question"]): each["text"] for each in records("questions.jsonl")}
        texts = {
            (str(each["question"]), each["model"]): each["text"].strip()
            for each in records("answers.jsonl")
        }
        self.answers = {query: [] for query in questions.values()}
        for (number, _), text in texts.items():
            self.answers[questions[number]].append(text)
        #: By judge and (query, first, second): each vote's share for the first.
        self.votes = defaultdict(dict)
        with (folder / "verdicts.tsv").open(encoding="utf-8", newline="") as file:
            for row in csv.DictReader(file, delimiter="\t"):
                number = row["question"]
                shown = questions[number], texts[number, row["first"]], texts[number, row["second"]]
                self.votes[row["judge"]].setdefault(shown, []).append(FIRST_WINS[row["score"]])

    def judge(self, name):
        return FunctionJudge(lambda *shown: self.votes[name][shown][0], name=name)

    def share(self, name, query, one, other):
        """Of the votes on this pair, in either order, the share for `one`. A tie is half."""
        votes = self.votes[name]
        against = votes.get((query, other, one), [])
        return np.mean([*votes.get((query, one, other), []), *(1 - vote for vote in against)])

    def peoples_best(self, query):
        """The answers with the most wins. Each opponent counts once, however many voted."""
        answers = self.answers[query]
        wins = {
            one: sum(self.share(PEOPLE, query, one, other) for other in answers if other != one)
            for one in answers
        }
        return {one for one in answers if np.isclose(wins[one], max(wins.values()))}

    def labelled_pairs(self, queries):
        return [
            (query, *pair)
            for query in queries
            for pair in permutations(self.answers[query], 2)
            if self.share(PEOPLE, query, *pair) > 0.5 + 1e-9
        ]

    def for_longer(self, name):
        """For each question, the share of the votes that go to the longer answer of a pair."""
        return np.array(
            [
                np.mean([self.share(name, query, *pair) for pair in combinations(by_length, 2)])
                for query, answers in self.answers.items()
                for by_length in [sorted(answers, key=len, reverse=True)]
            ]
        )

    def for_first(self, name):
        """For each question, the share of the verdicts that go to the answer shown first."""
        return np.array(
            [
                np.mean([self.votes[name][query, *pair] for pair in permutations(answers, 2)])
                for query, answers in self.answers.items()
            ]
        )


@cache
def recording():
    return Recording(benchmark("judges", "vicuna80"))


def halves(data, seed):
    """Twice: the questions to score, and pairs from the others to calibrate on."""
    rng = random.Random(seed)
    queries = rng.sample([*data.answers], len(data.answers))
    for scored, held in permutations((queries[::2], queries[1::2])):
        pairs = data.labelled_pairs(held)
        yield scored, rng.sample(pairs, min(PAIRS, len(pairs)))


def biases():
    """Intervals are over the questions: `calibrate`'s own take pairs to be independent."""
    data = recording()
    pairs, people = data.labelled_pairs(data.answers), data.for_longer(PEOPLE)
    samples = [sample for seed in range(20) for _, sample in halves(data, seed)]
    for name in JUDGES:
        judge, longer = data.judge(name), data.for_longer(name)
        found = calibrate(judge, pairs)
        profiles = [calibrate(judge, sample).profile for sample in samples]
        yield {
            "judge": name,
            **with_interval("first", data.for_first(name)),
            **with_interval("longer", longer),
            "longer, people": people.mean(),
            **with_interval("excess", longer - people),
            **{
                f"{trait} corrected, of {PAIRS}-pair samples": np.mean(
                    [trait in profile.covariates for profile in profiles]
                )
                for trait in ("length", "formatting")
            },
            "findings on all pairs": " ".join(found.findings),
        }


def methods(profile):
    """Each method's options for `Reranker`. Twenty calls are every pair in both orders."""
    round_robin = BiasAware.published(acquisition="round-robin", count_wins=True, round_size=10)
    published = BiasAware.published()
    return {
        COUNTING: {"strategy": round_robin},
        "default": {},
        "default, calibrated": {"profile": profile},
        "default, length always corrected": {"covariates": ["length"]},
        "published, calibrated": {"strategy": published, "profile": profile},
        "published, length always corrected": {"strategy": published, "covariates": ["length"]},
    }


def outcomes(data, name):
    """By method and budget, for each question: whether people agree, and the calls spent."""
    judge, place = data.judge(name), {query: at for at, query in enumerate(data.answers)}
    found = defaultdict(lambda: np.zeros((len(place), 2)))
    for seed in range(SEEDS):
        for scored, pairs in halves(data, seed):
            profile = calibrate(judge, pairs).profile
            for query in scored:
                # No answer's place in the list, which breaks ties, may tell who wrote it.
                rng, best = random.Random(f"{seed} {query}"), data.peoples_best(query)
                answers = rng.sample(data.answers[query], len(data.answers[query]))
                for budget in BUDGETS:
                    for method, options in methods(profile).items():
                        reranker = Reranker(judge, 1, budget, seed=seed, prior="none", **options)
                        result = reranker.rerank(query, answers)
                        outcome = result.hits[0].text in best, result.calls
                        found[method, budget][place[query]] += np.divide(outcome, SEEDS)
    return found


def best_answer():
    """Gains are over counting wins at the same budget. Intervals are over the questions."""
    data = recording()
    for method, agrees in {
        "at random": lambda answers, best: len(best) / len(answers),
        "the longest": lambda answers, best: float(max(answers, key=len) in best),
    }.items():
        values = [agrees(each, data.peoples_best(query)) for query, each in data.answers.items()]
        row = {"judge": "none", "method": method, "budget": 0, "calls": 0.0}
        yield row | with_interval("value", np.array(values))
    by_judge = {name: outcomes(data, name) for name in JUDGES}
    by_judge["mean"] = {
        key: np.mean([by_judge[name][key] for name in JUDGES], 0) for key in by_judge[JUDGES[0]]
    }
    for name, (method, budget) in product(by_judge, by_judge["mean"]):
        found = by_judge[name]
        agrees, calls = found[method, budget].T
        row = {"judge": name, "method": method, "budget": budget, "calls": calls.mean()}
        row |= with_gain(found[COUNTING, budget][:, 0], agrees)
        yield row | with_interval("over_default", agrees - found["default", budget][:, 0])


SUITES = {"biases": biases, "best_answer": best_answer}

if __name__ == "__main__":
    run_suite("real_judges", SUITES)
