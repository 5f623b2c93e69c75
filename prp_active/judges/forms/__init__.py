"""The kinds of question that a judge can be asked, one a file."""

from prp_active.judges.forms.base import Form
from prp_active.judges.forms.comparison import COMPARISON
from prp_active.judges.forms.group import GROUPS
from prp_active.judges.forms.rating import RATING
from prp_active.judges.forms.wording import Wording

FORMS: tuple[Form, ...] = COMPARISON, RATING, *GROUPS

__all__ = ["COMPARISON", "FORMS", "RATING", "Form", "Wording"]
