"""Reads passages, queries, qrels and runs, as people save them. Errors name the file and line."""

from prp_active.files.lines import Line, json_record, read_lines
from prp_active.files.records import first_field, read_records
from prp_active.files.texts import Passage, read_passages, read_queries, read_texts
from prp_active.files.trec import read_qrels, read_run

__all__ = [
    "Line",
    "Passage",
    "first_field",
    "json_record",
    "read_lines",
    "read_passages",
    "read_qrels",
    "read_queries",
    "read_records",
    "read_run",
    "read_texts",
]
