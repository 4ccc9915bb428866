"""A user's description of a structure of their own, as in `{"role": "bone", "part_of": "mandible"}`."""

import re
from collections.abc import Callable, Mapping
from copy import replace
from dataclasses import asdict
from enum import StrEnum
from typing import Any

from jawseg.anatomy.describing import structure_name
from jawseg.anatomy.spelling import canonical_name
from jawseg.anatomy.standard import STANDARD
from jawseg.anatomy.structure import Code, Jaw, Limits, Role, Side, Structure
from jawseg.errors import JawsegError

_OTHER_SPELLINGS = {"color": "colour", "solid": "part_of"}


def with_description(structure: Structure, description: object) -> Structure:
    """`structure`, changed by a JSON object whose keys are its fields.

    One that counts as a standard structure takes that one's role, jaw and solid, and a part of a jaw takes the jaw,
    unless the description gives them.
    """
    readers: dict[str, Callable[[Any], Any]] = {
        "role": lambda text: _member(Role, text),
        "jaw": lambda text: _member(Jaw, text) if text else None,
        "side": lambda text: _member(Side, text) if text else None,
        "part_of": lambda name: structure_name(_text(name)) if name else None,
        "counts_as": lambda name: _standard(name).name if name else None,
        "synonyms": lambda names: tuple(canonical_name(_text(name)) for name in _list(names)),
        "colour": _colour,
        "code": lambda code: _code(code) if code else None,
        "limits": lambda limits: replace(structure.limits, **_entries(limits, asdict(Limits()))),
    }
    try:
        given = {key: readers[key](value) for key, value in _entries(description, readers).items()}
        return replace(structure, **_implied(given) | given)
    except JawsegError as error:
        raise JawsegError(f"In the description of {structure.name}: {error}", code="invalid_structure") from None


def _implied(given: Mapping[str, Any]) -> dict[str, Any]:
    if like := STANDARD.named(given.get("counts_as") or ""):
        return {"role": like.role, "jaw": like.jaw, "part_of": like.part_of}
    whole = STANDARD.named(given.get("part_of") or "")
    return {"jaw": whole.jaw} if whole else {}


def _entries(content: object, known: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(content, Mapping):
        raise JawsegError(f"Expected a JSON object with keys among {', '.join(known)}, got {content!r:.60}.")
    entries = {_OTHER_SPELLINGS.get(name := canonical_name(key), name): value for key, value in content.items()}
    if unknown := [key for key in entries if key not in known]:
        raise JawsegError(f"Expected keys among {', '.join(known)}, got {', '.join(unknown)}.")
    return entries


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise JawsegError(f"Expected a name in quotes, got {value!r:.60}.")
    return value


def _list(value: object) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _member[Choice: StrEnum](choices: type[Choice], text: object) -> Choice:
    if (key := canonical_name(str(text))) not in choices:
        raise JawsegError(f"Expected a {choices.__name__.lower()} among {', '.join(choices)}, got {text!r:.60}.")
    return choices(key)


def _standard(name: object) -> Structure:
    if not (standard := STANDARD.named(_text(name))):
        raise JawsegError(f"Expected counts_as among {', '.join(STANDARD.labels)}, got {name!r:.60}.")
    return standard


def _colour(value: object) -> tuple[Any, ...]:
    digits = re.fullmatch(r"#?([0-9a-fA-F]{6})", str(value).strip())
    return tuple(bytes.fromhex(digits[1]) if digits else _list(value))


def _code(value: object) -> Code:
    parts = _list(value)
    if len(parts) != len(Code._fields):
        raise JawsegError(
            f'Expected a SNOMED CT code and its meaning, as in ["40388003", "Implant"], got {value!r:.60}.'
        )
    return Code(str(parts[0]).strip(), _text(parts[1]).strip())
