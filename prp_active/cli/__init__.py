"""The `prp-active` command. Only the parser is imported here, so that `--help` is quick."""

import io
import os
import sys
from collections.abc import Sequence

from prp_active.cli.parser import build_parser
from prp_active.errors import JudgeError

_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(
            errors="replace"
        )  # A console's encoding may lack a passage's script.
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    try:
        from prp_active.cli.commands import COMMANDS

        COMMANDS[arguments.command](arguments)
    except (JudgeError, ValueError, OSError, ImportError) as error:
        print(f"prp-active: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    return 0
