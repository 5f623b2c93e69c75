"""`python -m eval NAME [SUITE]` runs an experiment, and `python -m eval` lists them.

An experiment is a file in one of this package's folders with an `if __name__ == "__main__"` block.
Its suites are the keys of its `SUITES = {...}`. Files are parsed, not imported: many load a model.
"""

import ast
import runpy
import sys
from itertools import groupby
from pathlib import Path
from typing import NamedTuple


class Script(NamedTuple):
    folder: str
    name: str
    summary: str
    suites: list[str]


def scripts():
    for path in sorted(Path(__file__).parent.glob("*/*.py")):
        module = ast.parse(path.read_text(encoding="utf-8"))
        suites = []
        for statement in module.body:
            match statement:
                case ast.Assign([ast.Name("SUITES")], ast.Dict(keys)):
                    suites = [key.value for key in keys if isinstance(key, ast.Constant)]
                case ast.If(ast.Compare(ast.Name("__name__"))):
                    summary = (ast.get_docstring(module) or "").partition("\n")[0]
                    yield Script(path.parent.name, path.stem, summary, suites)


def listing():
    yield "usage: python -m eval NAME [SUITE]"
    for folder, group in groupby(scripts(), lambda script: script.folder):
        yield f"\n{folder}"
        for script in group:
            yield f"  {script.name:18}{script.summary}"
            if script.suites:
                yield f"  {'':18}suites: {', '.join(script.suites)}"


def main():
    if sys.argv[1:] in ([], ["-h"], ["--help"]):
        print(*listing(), sep="\n")
        return
    name = sys.argv.pop(1)
    folders = {script.name: script.folder for script in scripts()}
    if name not in folders:
        sys.exit(f"no experiment is called {name!r}; choose from {', '.join(sorted(folders))}")
    runpy.run_module(f"eval.{folders[name]}.{name}", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
