"""The best 5 of 30 answers, which no retriever ordered. Run: python best_answers.py [JUDGE]

It first calibrates the judge on other questions, whose better answers are known.
"""

import sys

from prp_active import Reranker, calibrate

judge = sys.argv[1] if len(sys.argv) > 1 else "hf:google/flan-t5-large"
criterion = "the better answer"
padding = [
    "",
    " That is all.",
    " Many people ask this.",
    " I hope that helps!",
    " It is well known.",
]

# A question, a right answer and a wrong one. Use about sixty of your own.
known = [
    ("Why is there day and night?", "The Earth turns.", "The Sun goes out."),
    ("Why does iron rust?", "It reacts with oxygen.", "It is heavier than wood."),
    ("Why does bread rise?", "Yeast gives off gas.", "Flour is very light."),
    ("What causes the tides?", "The Moon's gravity.", "Ships push the sea."),
    ("Why are leaves green?", "They hold chlorophyll.", "They reflect the grass."),
    ("What makes thunder?", "Lightning heats the air.", "Clouds bump together."),
    ("Why do we sweat?", "To cool the body.", "To grow taller."),
    ("Why do puddles dry?", "The water evaporates.", "The water turns to dust."),
]
# Each side is padded in turn, so that a liking for length can be told from a liking for truth.
waffle = "".join(padding)
pairs = [(question, right + waffle, wrong) for question, right, wrong in known]
pairs += [(question, right, wrong + waffle) for question, right, wrong in known]
found = calibrate(judge, pairs, criterion=criterion)
print(*found.findings, sep="\n", file=sys.stderr)

claims = [
    "Because it is winter.",
    "Ice is magnetic.",
    "Fish push it up.",
    "It does not float.",
    "Ice is colder than water.",
    "Water expands as it freezes, so ice is less dense than liquid water.",
]
answers = [claim + filler for claim in claims for filler in padding]

# The profile corrects only the biases that the labels showed. `found.profile.save(path)` keeps it.
reranker = Reranker(judge, top_n=5, prior="none", criterion=criterion, profile=found.profile)
for hit in reranker.rerank("Why does ice float?", answers).hits:
    print(f"{hit.top_probability:4.0%} {hit.text}")
