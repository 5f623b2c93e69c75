"""The best 5 of 30 answers, which no retriever ordered. Run: python best_answers.py [JUDGE]"""

import sys

from prp_active import Reranker
from prp_active.strategies import BiasAware

judge = sys.argv[1] if len(sys.argv) > 1 else "hf:google/flan-t5-large"
claims = [
    "Because it is winter.",
    "Ice is magnetic.",
    "Fish push it up.",
    "It does not float.",
    "Ice is colder than water.",
    "Water expands as it freezes, so ice is less dense than liquid water.",
]
padding = [
    "",
    " That is all.",
    " Many people ask this.",
    " I hope that helps!",
    " It is well known.",
]
answers = [claim + filler for claim in claims for filler in padding]

reranker = Reranker(
    judge,
    top_n=5,
    budget=60,
    strategy=BiasAware.published(round_size=10),
    prior="none",
    criterion="the better answer",
)
for hit in reranker.rerank("Why does ice float?", answers).hits:
    print(f"{hit.top_probability:4.0%} {hit.text}")
