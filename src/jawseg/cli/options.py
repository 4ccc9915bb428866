"""Options that several commands share."""

import argparse

from jawseg.meshing.tolerance import DEFAULT_TOLERANCE_MM


def comma_list(text: str) -> tuple[str, ...]:
    return tuple(item.strip() for item in text.split(",") if item.strip())


def whole_numbers(text: str) -> list[int]:
    return [int(number) for number in text.split(",")]


def add_runtime_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto", help="default: a GPU if one works")
    parser.add_argument("--threads", type=int, metavar="N", help="default: all cores")


def add_tolerance_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--tolerance",
        type=float,
        default=DEFAULT_TOLERANCE_MM,
        metavar="MM",
        help="how far decimation may move a surface; 0 keeps every triangle (default: %(default)s)",
    )
