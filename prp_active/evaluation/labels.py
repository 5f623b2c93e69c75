"""What rankings are scored against: qrels that were given, or a model's grades of their pool."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from prp_active import files
from prp_active.engine.events import Progress
from prp_active.evaluation import pooling
from prp_active.evaluation.data import Dataset, Qrels, Topic
from prp_active.evaluation.grade_sheet import Grade, GradeSheet, is_sheet, read_sheet
from prp_active.evaluation.grader import Grader
from prp_active.evaluation.metrics import Rankings

MODEL_LABELLED = "model-labelled"
_TRIAL_QUERIES = 3


class Labels(NamedTuple):
    #: A measure is averaged over these. They differ only in what ungraded passages are taken for.
    versions: list[Qrels]
    sheet: GradeSheet | None = None
    notes: Sequence[str] = ()


class Labeller:
    """One data set's labels. It checks what it is given before any call is paid for."""

    def __init__(
        self,
        dataset: Dataset,
        path: str | os.PathLike[str] | None,
        grader: Grader | None,
        budget: int,
        depth: int | None,
    ) -> None:
        self._dataset, self._grader, self._budget, self._depth = dataset, grader, budget, depth
        self._qrels, self._sheet = dataset.qrels, None
        topics = dataset.topics
        if path is not None and is_sheet(Path(path)):
            self._sheet = read_sheet(Path(path), topics)
        elif path is not None:
            if grader:
                raise ValueError(f"{path} holds whole qrels, so a grader has nothing to add to it")
            self._qrels = _read_qrels(Path(path), topics)
        elif grader:
            self._sheet = GradeSheet(topics, {topic.id: {} for topic in topics})
        elif not dataset.qrels:
            raise ValueError(
                f"{dataset.name} has no labels; name a model to grade its passages, as in "
                "--grader openai:MODEL (grader= in Python), or give qrels"
            )
        #: The queries that can be scored. No other is worth a call.
        self.topics = [*filter(self._has_labels, topics)]

    def _has_labels(self, topic: Topic) -> bool:
        if self._sheet is None:
            return topic.id in self._qrels
        return bool(self._grader or self._sheet.grades[topic.id] or not topic.texts)

    def check_gradable(self, label: str, run: Rankings) -> None:
        for topic in self.topics if self._grader else ():
            if absent := {*run[topic.id][: self._depth]} - {*topic.doc_ids}:
                raise ValueError(
                    f"the run {label} ranks {min(absent)} for query {topic.id}, which is not among "
                    "that query's candidates, so the grader has no text for it"
                )

    def try_grader(self) -> None:
        """A few grades that are wanted anyway, so that a grader that cannot work fails first."""
        if self._sheet:
            new = [each for each in self.topics if each.texts and not self._sheet.grades[each.id]]
            self._grade(self._sheet, [(each, each.doc_ids[0]) for each in new[:_TRIAL_QUERIES]])

    def labels(self, runs: Sequence[Rankings], on_progress: Progress) -> Labels:
        if (sheet := self._sheet) is None:
            return Labels([{topic.id: self._qrels[topic.id] for topic in self.topics}])
        pools = {
            topic.id: pooling.pool([run[topic.id][: self._depth] for run in runs])
            for topic in self.topics
        }
        wanted = []
        for topic in self.topics:
            known = sheet.grades[topic.id]
            ungraded = [doc for doc in pools[topic.id] if doc not in known]
            wanted += [(topic, doc) for doc in ungraded[: max(0, self._budget - len(known))]]
        self._grade(sheet, wanted, on_progress)
        grades = {
            query: {doc: grade.value for doc, grade in sheet.grades[query].items()}
            for query, pool in pools.items()
            if sheet.grades[query] or not pool
        }
        return Labels([*pooling.imputations(grades, pools)], sheet, self._notes(sheet, pools))

    def _grade(
        self,
        sheet: GradeSheet,
        wanted: Sequence[tuple[Topic, str]],
        on_progress: Progress | None = None,
    ) -> None:
        if not (self._grader and wanted):
            return
        pairs = [(topic.query, topic.texts[topic.doc_ids.index(doc)]) for topic, doc in wanted]
        for (topic, doc), value in zip(wanted, self._grader.grade(pairs, on_progress), strict=True):
            if value is not None:
                sheet.grades[topic.id][doc] = Grade(value, value, self._grader.name)

    def _notes(self, sheet: GradeSheet, pools: Mapping[str, list[str]]) -> list[str]:
        grades = [grade for known in sheet.grades.values() for grade in known.values()]
        graders = " and ".join(sorted({grade.grader for grade in grades} - {""})) or "a model"
        corrected = sum(grade.value != grade.by_model for grade in grades)
        ungraded = sum(len({*pool} - sheet.grades[query].keys()) for query, pool in pools.items())
        note = f"{self._dataset.name} is {MODEL_LABELLED}: {len(grades):,} grades from {graders}"
        note += f", {corrected:,} of them since corrected." if corrected else "."
        if ungraded:
            note += (
                f" {ungraded:,} of the {sum(map(len, pools.values())):,} pooled passages have "
                "none, and count as their query's graded ones do on average."
            )
        topics = self._dataset.topics
        if left_out := sum(bool(each.texts) and not sheet.grades[each.id] for each in topics):
            note += f" Left out, for want of any grade: {left_out} of {len(topics)} queries."
        return [note]


def _read_qrels(path: Path, topics: Sequence[Topic]) -> Qrels:
    qrels = files.read_qrels(path)
    if not any(qrels.get(topic.id, {}).keys() & topic.doc_ids for topic in topics):
        raise ValueError(f"{path} grades none of these queries' passages; is it for other data?")
    return qrels
