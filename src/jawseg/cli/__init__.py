"""The `jawseg` command. Each module of this package named in `COMMANDS` is one subcommand.

A subcommand has a docstring, `add_arguments(parser)` and `run(args)`, which may return an exit status. It imports
what it needs inside `run`, so that `--help` is instant.
"""

import argparse
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence

from jawseg.cli.hints import HINTS
from jawseg.errors import JawsegError
from jawseg.files import tidy_on_termination
from jawseg.threads import library_threads

COMMANDS: list[str] = [
    "demo",
    "segment",
    "update",
    "batch",
    "train",
    "crossval",
    "simulate",
    "evaluate",
    "mesh",
    "info",
]


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="jawseg",
        description="Jaws, teeth and nerve canals from a head CT or dental CBCT.",
        epilog="Research software, not a medical device.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = importlib.import_module(f"jawseg.cli.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def program() -> int:
    """`main`, for a process that ends with it. It spares the search for garbage among the libraries' objects."""
    gc.set_threshold(100_000)
    args = build_parser().parse_args()
    os.environ.update(library_threads(getattr(args, "threads", None)))
    status = _run(args)
    gc.freeze()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    return _run(build_parser().parse_args(argv))


def _run(args: argparse.Namespace) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with tidy_on_termination():
            return args.run(args) or 0
    except JawsegError as error:
        print(f"jawseg: error: {error} {HINTS.get(error.code, '')}".rstrip(), file=sys.stderr)
        return 1
    except OSError as error:
        print(f"jawseg: error: {error}", file=sys.stderr)
        return 1
    except MemoryError:
        print("jawseg: error: This machine ran out of memory.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("jawseg: interrupted", file=sys.stderr)
        return 130
