"""Options that several commands share."""

import argparse

from jawseg.meshing.tolerance import DEFAULT_TOLERANCE_MM


def comma_list(text: str) -> tuple[str, ...]:
    return tuple(item.strip() for item in text.split(",") if item.strip())


def whole_numbers(text: str) -> list[int]:
    return [int(number) for number in text.split(",")]


def add_runtime_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto", help="default: a GPU if one works")
    add_threads_option(parser)


def add_threads_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--threads", type=int, metavar="N", help="the most cores to use (default: all)")


def add_tolerance_option(parser: argparse.ArgumentParser, *, keeps: bool = False) -> None:
    """With `keeps`, it is None unless given, so that a folder keeps the one that it has."""
    default = f"as before, or {DEFAULT_TOLERANCE_MM}" if keeps else DEFAULT_TOLERANCE_MM
    parser.add_argument(
        "--tolerance",
        type=float,
        default=None if keeps else DEFAULT_TOLERANCE_MM,
        metavar="MM",
        help=f"how far decimation may move a surface; 0 keeps every triangle (default: {default})",
    )


def add_set_aside_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set-aside", action="store_true", help="move corrections and other files that are in the way to OUT/earlier"
    )
