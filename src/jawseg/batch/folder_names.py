"""Giving each case a folder of its own, with a name that is valid on every system."""

import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from jawseg.batch.cases import BatchCase
from jawseg.scans import case_name

_FORBIDDEN = re.compile(r'[\x00-\x1f<>:"/\\|?*]')
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
_LONGEST_BYTES = 120


def folder_names(
    cases: Sequence[BatchCase], kept: Mapping[BatchCase, str], reserved: Collection[str]
) -> dict[BatchCase, str]:
    """A folder name for each case. `kept` are those of an earlier run, and `reserved` are not to be used.

    Cases that want the same name are told apart by their paths: `p1/ct.nii` and `p2/ct.nii` get `p1_ct` and `p2_ct`.
    If that is not enough, the later ones get a number.
    """
    rivals = defaultdict(list)
    for case in cases:
        rivals[_key(_valid(case.name))].append(case)
    # Those without rivals choose first, so that no made-up name takes a real one.
    wishes = {case: name for group in sorted(rivals.values(), key=len) for case, name in _told_apart(group).items()}
    names, taken = dict(kept), set(map(_key, [*kept.values(), *reserved]))
    numbers: dict[str, itertools.count[int]] = defaultdict(lambda: itertools.count(2))
    for may_number in (False, True):
        for case, wish in wishes.items():
            name = wish
            while may_number and case not in names and _key(name) in taken:
                name = f"{wish}-{next(numbers[wish])}"
            if case not in names and _key(name) not in taken:
                names[case] = name
                taken.add(_key(name))
    return {case: names[case] for case in cases}


def _told_apart(group: list[BatchCase]) -> dict[BatchCase, str]:
    levels = zip(*(case.path.parent.parts for case in group), strict=False)
    shared = len(list(itertools.takewhile(lambda level: len(set(level)) == 1, levels)))
    several_series = len({case.series for case in group}) > 1
    several_files = len({_key(case_name(case.path)) for case in group}) > 1
    names = {}
    for case in group:
        folders, own = case.path.parent.parts[shared:], case_name(case.path)
        parts = [*folders, own] if own == case.name else [case.name, *folders, own * several_files]
        parts.append(f"series{case.series}" * (several_series and case.series is not None))
        names[case] = _valid("_".join(filter(None, parts)))
    return names


def _valid(name: str) -> str:
    name = _FORBIDDEN.sub("_", name).encode(errors="replace")[:_LONGEST_BYTES].decode(errors="ignore")
    name = name.replace("?", "_").strip(". ") or "case"
    return f"_{name}" if _WINDOWS_DEVICE.fullmatch(name) else name


def _key(name: str) -> str:
    """Equal for names that macOS or Windows take for one."""
    return unicodedata.normalize("NFC", name).casefold()
