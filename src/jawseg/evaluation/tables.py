"""Tables as plain text."""

from collections.abc import Sequence


def format_table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Plain columns: text to the left, numbers to the right with three decimals."""
    columns = []
    for column in zip(headings, *rows, strict=True):
        cells = ["-" if cell is None else f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in column]
        cells = [cell if cell.isprintable() else repr(cell) for cell in cells]
        pad = str.ljust if all(isinstance(cell, str) for cell in column) else str.rjust
        width = max(map(len, cells))
        columns.append([pad(cell, width) for cell in cells])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))
