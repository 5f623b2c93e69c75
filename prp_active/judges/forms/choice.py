"""What the forms with more than two labels share."""

import math
from collections.abc import Sequence

from prp_active.evidence import Choices, Reading
from prp_active.judges import parsing
from prp_active.judges.forms.base import Form


class ChoiceForm(Form):
    """Its replies are read as `Choices`."""

    def read_logits(self, logits: Sequence[float], ceiling: float | None = None) -> Reading:
        listed = (at for at, logit in enumerate(logits) if logit > -math.inf)
        order = tuple(sorted(listed, key=lambda at: -logits[at]))
        return Choices(order, len(order), tuple(logits[at] for at in order), ceiling)

    def candidate_labels(self, alternatives: parsing.Alternatives) -> parsing.Alternatives:
        return parsing.candidate_labels(alternatives, parsing.DECLINES - {"c"})
