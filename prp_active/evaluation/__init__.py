"""Offline measurement: data sets in, a report out. Qrels are read here and nowhere else."""

from prp_active.evaluation.data import Dataset, Topic, load_dataset
from prp_active.evaluation.experiment import evaluate
from prp_active.evaluation.query_log import from_retriever, load_log
from prp_active.evaluation.recommendation import Recommendation
from prp_active.evaluation.report import Report
from prp_active.evaluation.rows import Row

__all__ = [
    "Dataset",
    "Recommendation",
    "Report",
    "Row",
    "Topic",
    "evaluate",
    "from_retriever",
    "load_dataset",
    "load_log",
]
