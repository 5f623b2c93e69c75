"""How one rerank's questions look to the judge."""

import hashlib
import sys
from collections import Counter
from functools import cached_property
from statistics import fmean

import numpy as np

from prp_active.engine.job import Job
from prp_active.evidence import Question
from prp_active.features.boilerplate import Boilerplate
from prp_active.judges.base import Request, Setting
from prp_active.runtime.deadline import Deadline

_TEXTS_SCANNED_FOR_BOILERPLATE = 200
_PRICED_PASSAGES = 8
# Passages are cut rather than shown in smaller groups than this.
_LEAST_GROUP = 5
_LABEL_TOKENS, _LEAST_EXCERPT_TOKENS = 6, 16


class Presenter:
    """`indexes` are the items' places among the job's texts."""

    def __init__(self, job: Job, indexes: list[int], seed: int, deadline: Deadline) -> None:
        self._job, self._indexes, self._deadline = job, indexes, deadline
        self.judge = job.wording_judge
        self.seed = hashlib.blake2s(f"{seed} {job.query}".encode(errors="replace"))
        self._times_asked: Counter[Question] = Counter()
        self._excerpts: dict[tuple[int, int], str] = {}
        #: What a token budget, or a group, leaves for a passage.
        self.most_tokens = sys.maxsize

    @cached_property
    def query(self) -> str:
        return self.judge.show_query(self._job.query)

    @cached_property
    def _setting(self) -> Setting:
        job, scanned = self._job, self._indexes[:_TEXTS_SCANNED_FOR_BOILERPLATE]
        return Setting(
            shared_text=Boilerplate([job.texts[index] for index in scanned]),
            shared_metadata=Boilerplate([job.metadata[index] for index in scanned]),
        )

    def own_text(self, item: int) -> str:
        return self._setting.shared_text.removed_from(self._job.texts[self._indexes[item]])

    def excerpt(self, item: int) -> str:
        key, index = (item, self.most_tokens), self._indexes[item]
        if key not in self._excerpts:
            self._deadline.check()
            metadata = self._job.metadata[index]
            setting = self._setting._replace(metadata=metadata, most_tokens=self.most_tokens)
            self._excerpts[key] = self.judge.show(self.query, self._job.texts[index], setting)
        return self._excerpts[key]

    def request(self, shown: Question) -> Request:
        return self.judge.request(self.query, *map(self.excerpt, shown))

    def count_prompt(self, shown: Question) -> int:
        return self.judge.count_prompt(self.request(shown))

    def rating_price(self) -> float:
        """The tokens of a rating over those of a comparison, for the first stage's leaders."""
        items = range(min(len(self._indexes), _PRICED_PASSAGES))
        ratings = sum(self.count_prompt((item,)) for item in items)
        return ratings / sum(self.count_prompt((item, items[item - 1])) for item in items)

    def fit_groups(self, size: int | None) -> int:
        """The largest group that one call holds, unless it is given. Excerpts are cut to fit."""
        room = self.judge.group_room(self.query)
        if size is None:
            size = self.judge.largest_group
            if room < sys.maxsize and size > _LEAST_GROUP and self._indexes:
                sample = map(self.excerpt, range(min(len(self._indexes), size)))
                # The longer ones should fit whole too.
                longer = 1.25 * fmean(map(self.judge.count_tokens, sample)) + _LABEL_TOKENS
                size = max(_LEAST_GROUP, min(size, int(room / longer)))
        shown = max(2, min(size, len(self._indexes)))
        self.most_tokens = max(room // shown - _LABEL_TOKENS, _LEAST_EXCERPT_TOKENS)
        return size

    def directed(self, question: Question) -> Question:
        """A fair coin for a pair's first showing, or a group's shuffle, and next the reverse.

        The coin depends on the pair alone, so runs with other budgets reuse cached answers.
        """
        pair = tuple(sorted(question))
        coin = self.seed.copy()
        coin.update(repr(pair).encode())
        self._times_asked[pair] += 1
        if len(pair) > 2:
            shuffles, is_reversed = divmod(self._times_asked[pair] - 1, 2)
            shuffled = np.random.default_rng([*coin.digest(), shuffles]).permutation(pair)
            if is_reversed:
                shuffled, middle = shuffled[::-1], len(pair) // 2
                if len(pair) % 2:  # Or the middle one would keep its slot.
                    shuffled[[0, middle]] = shuffled[[middle, 0]]
            return tuple(shuffled.tolist())
        return pair[:: 1 if (coin.digest()[0] + self._times_asked[pair]) % 2 else -1]
