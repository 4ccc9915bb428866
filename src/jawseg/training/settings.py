"""Changing a preset by name."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

from jawseg.errors import JawsegError


def changed[Preset](preset: Preset, changes: Mapping[str, Any]) -> Preset:
    """A copy of nested dataclasses with other values at dotted names. Text is converted to the old value's type."""
    known = _flattened(preset)
    if unknown := set(changes) - set(known):
        raise JawsegError(
            f"Expected settings among {', '.join(known)}, got {', '.join(sorted(unknown))}.", code="bad_option"
        )
    return _replaced(preset, {name: _like(known[name], value, name) for name, value in changes.items()}, "")


def _flattened(preset: Any, prefix: str = "") -> dict[str, Any]:
    found: dict[str, Any] = {}
    for field in fields(preset):
        name, value = prefix + field.name, getattr(preset, field.name)
        found |= _flattened(value, f"{name}.") if is_dataclass(value) else {name: value}
    return found


def _replaced(preset: Any, changes: Mapping[str, Any], prefix: str) -> Any:
    values = {}
    for field in fields(preset):
        name, value = prefix + field.name, getattr(preset, field.name)
        values[field.name] = _replaced(value, changes, f"{name}.") if is_dataclass(value) else changes.get(name, value)
    return replace(preset, **values)


def _like(old: Any, new: Any, name: str) -> Any:
    if isinstance(old, tuple):
        items = new.split(",") if isinstance(new, str) else new if isinstance(new, list | tuple) else [new]
        return tuple(_like(old[0], item, name) for item in items)
    try:
        value = {"true": True, "false": False}[str(new).lower()] if isinstance(old, bool) else type(old)(new)
    except KeyError, TypeError, ValueError:
        raise JawsegError(f"Expected a value like {old} for {name}, got {new!r}.", code="bad_option") from None
    if type(value) in (int, float) and not 0 < value < float("inf"):
        raise JawsegError(f"Expected a value above 0 for {name}, got {new}.", code="bad_option")
    return value
