import ast
import subprocess
import sys

import pytest
from support import ROOT

# A part may import itself and the rows below its own.
LAYERS = [
    {"__main__"},
    {"cli"},
    {"llama_index", "langchain", "server"},
    {"adapter", "calibration"},
    {"evaluation"},
    {"reranker", "files"},
    {"engine"},
    {"strategies", "judges"},
    {"features"},
    {"model", "runtime"},
    {"result", "explanation"},
    {"errors", "evidence"},
]
DEPTH = {part: depth for depth, parts in enumerate(LAYERS) for part in parts}
# The words that a result's methods return are written in a file of their own.
PARTNERS = {"result", "explanation"}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = [(prefix + alias.name).split(".") for alias in node.names]
            yield from (name[1] for name in names if name[0] == "prp_active")


def test_imports_point_one_way():
    package, upward = ROOT / "prp_active", []
    for path in {*package.rglob("*.py")} - {package / "__init__.py"}:
        own = path.relative_to(package).parts[0].removesuffix(".py")
        others = set(imported_parts(path)) - (PARTNERS if own in PARTNERS else {own})
        upward += [(path.name, other) for other in others if DEPTH[other] <= DEPTH[own]]
    assert upward == []


@pytest.mark.parametrize(
    ("module", "slow"), [("cli", {"numpy", "pydantic", "rich"}), ("cli.commands", {"scipy.stats"})]
)
def test_slow_imports_stay_off_the_common_paths(module, slow):
    program = f"import sys, prp_active.{module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert slow & {*loaded} == set()
