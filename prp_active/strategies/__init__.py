"""Which questions to ask next, and the order so far."""

from prp_active.errors import check_choice
from prp_active.strategies.active.bias_aware import BiasAware
from prp_active.strategies.active.hybrid import Hybrid
from prp_active.strategies.active.listwise import Listwise
from prp_active.strategies.base import Ranking, Search, Strategy, Task
from prp_active.strategies.classic.mohajer import Mohajer, MohajerBubble
from prp_active.strategies.classic.pac import PAC
from prp_active.strategies.classic.pointwise import Pointwise
from prp_active.strategies.classic.sliding_window import SlidingWindow
from prp_active.strategies.classic.sorts import AllPairs, BubbleSort, HeapSort, QuickSort

__all__ = [
    "BY_NAME",
    "PAC",
    "AllPairs",
    "BiasAware",
    "BubbleSort",
    "HeapSort",
    "Hybrid",
    "Listwise",
    "Mohajer",
    "MohajerBubble",
    "Pointwise",
    "QuickSort",
    "Ranking",
    "Search",
    "SlidingWindow",
    "Strategy",
    "Task",
    "resolve_strategy",
]

BY_NAME: dict[str, type[Strategy]] = {
    "bias-aware": BiasAware,
    "hybrid": Hybrid,
    "listwise": Listwise,
    "mohajer": Mohajer,
    "mohajer-bubble": MohajerBubble,
    "pac": PAC,
    "heapsort": HeapSort,
    "bubblesort": BubbleSort,
    "quicksort": QuickSort,
    "allpairs": AllPairs,
    "sliding-window": SlidingWindow,
    "pointwise": Pointwise,
}


def resolve_strategy(strategy: str | Strategy) -> Strategy:
    if isinstance(strategy, Strategy):
        return strategy
    check_choice("strategy", strategy, BY_NAME)
    return BY_NAME[strategy]()
