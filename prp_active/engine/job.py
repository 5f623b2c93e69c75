"""One call's checked arguments."""

from dataclasses import dataclass

from prp_active.engine.events import Listener, Progress
from prp_active.judges.base import Judge
from prp_active.model.arrays import Floats


@dataclass(frozen=True)
class Job:
    query: str
    texts: list[str]
    scores: Floats | None
    embeddings: Floats | None
    metadata: list[str]
    unreadable: frozenset[int]
    ordered: bool
    top_n: int
    budget: int | None
    token_budget: int | None
    #: The judge, or its twin with this call's criterion. It writes the requests.
    wording_judge: Judge
    on_progress: Progress | None
    on_event: Listener | None
