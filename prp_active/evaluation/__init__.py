"""Offline measurement: data sets in, a report out. Qrels are read here and nowhere else."""

from prp_active.evaluation.data import Dataset, Topic, load_dataset
from prp_active.evaluation.experiment import evaluate
from prp_active.evaluation.report import Report, Row

__all__ = ["Dataset", "Report", "Row", "Topic", "evaluate", "load_dataset"]
