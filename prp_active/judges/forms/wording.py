"""What a judge is asked to look for."""

import re
from dataclasses import dataclass

_SENTENCE_END = re.compile(r"[.?!:](?:\s|\Z)|[\n\u3002]")
_LEAST_TASK_CHARACTERS = 40


@dataclass(frozen=True)
class Wording:
    """The question to ask: the default, the user's criterion, or the user's whole prompt."""

    criterion: str | None = None
    prompt: str | None = None

    def __post_init__(self) -> None:
        if self.criterion is not None and self.prompt is not None:
            raise ValueError("give a criterion or a whole prompt, not both")
        if not isinstance(self.criterion, str | None):
            raise TypeError(f"criterion must be a string, not a {type(self.criterion).__name__}")
        if self.criterion is not None and not self.criterion.strip():
            raise ValueError(
                'criterion is empty; it completes "Which passage is ...?", or describes a task'
            )
        for field in ("{first}", "{second}"):
            if self.prompt is not None and self.prompt.count(field) != 1:
                raise ValueError(
                    f"prompt must hold {field} once: it shows {{first}} as A and {{second}} as B, "
                    "and may show {query}"
                )

    @property
    def is_task(self) -> bool:
        """Whether the criterion is in whole sentences, and not a phrase such as "more recent"."""
        text = (self.criterion or "").strip()
        return len(text) >= _LEAST_TASK_CHARACTERS and bool(_SENTENCE_END.search(text))

    @property
    def is_about_relevance(self) -> bool:
        """A task says what is relevant. A phrase or a whole prompt may rank by anything."""
        return self.is_task or self == Wording()
