"""A structure, and the set of them that a model or a label map has. The command line imports this: no NumPy."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from enum import StrEnum, auto
from numbers import Integral
from typing import Any, NamedTuple, Self

from jawseg.anatomy.spelling import canonical_name
from jawseg.errors import JawsegError

#: The members that a `repr` names.
_MOST_SHOWN = 8


def _invalid(message: str) -> JawsegError:
    return JawsegError(message, code="invalid_structure")


class Role(StrEnum):
    BONE = auto()
    TEETH = auto()
    CANAL = auto()
    OTHER = auto()


class Jaw(StrEnum):
    UPPER = auto()
    LOWER = auto()


class Side(StrEnum):
    """The patient's."""

    RIGHT = auto()
    LEFT = auto()


class Code(NamedTuple):
    """A concept of SNOMED CT."""

    value: str
    meaning: str

    @property
    def is_valid(self) -> bool:
        """Whether DICOM can hold it."""
        return bool(re.fullmatch(r"[0-9]{1,18}", self.value) and re.fullmatch(r"[^\\\x00-\x1f]{1,64}", self.meaning))


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What clean-up may change, and what the findings take as plausible. None sets no limit."""

    #: A loose piece smaller than this is removed, if the model is sure of little of it.
    doubtful_ml: float = 0.0
    #: A closed cavity up to this size is marrow, pulp or an air cell, and is filled.
    cavity_ml: float | None = 0.0
    #: How far from the middle of the jaws it can lie.
    reach_mm: float | None = None
    #: Its least and most volume in a scan that shows the whole lower jaw.
    least_ml: float = 0.0
    most_ml: float | None = None

    def __post_init__(self) -> None:
        for name, limit in vars(self).items():
            is_number = isinstance(limit, int | float) and 0 <= limit < math.inf
            may_be_none = name not in ("doubtful_ml", "least_ml")
            if not is_number and not (limit is None and may_be_none):
                raise _invalid(f"Expected a number of 0 or more for {name}, got {limit!r:.60}.")


@dataclass(frozen=True, kw_only=True)
class Structure:
    name: str
    #: Its number in a label map.
    value: int
    #: sRGB, 0 to 255.
    colour: tuple[int, int, int]
    role: Role = Role.OTHER
    jaw: Jaw | None = None
    side: Side | None = None
    #: The name of the structure with which it forms one solid, as teeth do with their jaw.
    part_of: str | None = None
    #: The name of the standard structure of which it is one side or one member, as a tooth is of its row.
    counts_as: str | None = None
    #: Other tools' names for it, in canonical spelling.
    synonyms: tuple[str, ...] = ()
    code: Code | None = None
    limits: Limits = Limits()

    def __post_init__(self) -> None:
        names = (self.name, *self.synonyms, self.part_of or "", self.counts_as or "")
        if not all(isinstance(name, str) for name in names) or not isinstance(self.value, Integral):
            raise _invalid(f"Expected a label's name and a whole number, got {self.name!r:.60} and {self.value!r:.60}.")
        if len(self.colour) != 3 or not all(isinstance(part, int) and part in range(256) for part in self.colour):
            raise _invalid(f'Expected a colour such as "#C0A060" or [192, 160, 96], got {self.colour!r:.60}.')
        if self.role is Role.TEETH and self.jaw is None:
            raise _invalid(f"Expected the jaw of {self.name}, since its role is teeth.")
        if self.code is not None and not self.code.is_valid:
            raise _invalid(f"Expected a code of digits and a meaning of up to 64 characters, got {list(self.code)}.")

    @property
    def title(self) -> str:
        """The name in running text."""
        return self.name.replace("_", " ")

    @property
    def spellings(self) -> tuple[str, ...]:
        """The canonical names that mean it."""
        return canonical_name(self.name), *self.synonyms

    @property
    def hex_colour(self) -> str:
        return "#" + bytes(self.colour).hex().upper()

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> Self:
        return cls(
            name=entry["name"],
            value=entry["value"],
            colour=tuple(entry["colour"]),
            role=Role(entry["role"]),
            jaw=Jaw(entry["jaw"]) if entry["jaw"] else None,
            side=Side(entry["side"]) if entry["side"] else None,
            part_of=entry["part_of"],
            counts_as=entry["counts_as"],
            synonyms=tuple(entry["synonyms"]),
            code=Code(*entry["code"]) if entry["code"] else None,
            limits=Limits(**entry["limits"]),
        )


@dataclass(frozen=True)
class Structures:
    """Structures with different names and values. A model's are in the order of its channels."""

    members: tuple[Structure, ...]

    def __post_init__(self) -> None:
        if any(len({getattr(member, key) for member in self}) < len(self) for key in ("name", "value")):
            pairs = ", ".join(f"{member.name}={member.value}" for member in self)
            raise _invalid(f"Expected labels with different names and values, got {pairs}.")
        parts = {name for member in self if member.part_of for name in member.spellings}
        for member in self:
            if member.part_of in parts:
                raise _invalid(f"{member.name} cannot be part of {member.part_of}, which is itself a part.")

    def __repr__(self) -> str:
        pairs = [f"{member.name}={member.value}" for member in self.members[:_MOST_SHOWN]]
        return f"Structures({', '.join(pairs)}{', ...' if len(self) > _MOST_SHOWN else ''})"

    def __iter__(self) -> Iterator[Structure]:
        return iter(self.members)

    def __len__(self) -> int:
        return len(self.members)

    @property
    def labels(self) -> dict[str, int]:
        """Each value by name."""
        return {member.name: member.value for member in self}

    def named(self, name: str) -> Structure | None:
        """The one of exactly this name; or else of this name in another spelling, or with it as a synonym."""
        key = canonical_name(name)
        exact = [member for member in self if member.name == name]
        alike = [member for member in self if key in member.spellings]
        return next(iter(exact or alike), None)

    def select(self, *roles: Role, jaw: Jaw | None = None) -> Self:
        """Those with any of these roles, or with any at all, that belong to `jaw` if one is given.

        Example:
            `structures.select(Role.TEETH, jaw=Jaw.LOWER).values` are the values of the lower teeth.
        """
        return type(self)(tuple(m for m in self if (not roles or m.role in roles) and jaw in (None, m.jaw)))

    def counting_as(self, standard: Structure) -> Self:
        """Those that are this standard structure, or one side or member of it."""
        return type(self)(tuple(m for m in self if standard.name in (m.counts_as, *m.spellings)))

    @property
    def values(self) -> list[int]:
        return [member.value for member in self]

    def channels(self, some: Structures) -> list[int]:
        """Where each of `some` stands among these."""
        return [self.members.index(member) for member in some]

    def solid(self, whole: Structure) -> Self:
        """`whole`, then the structures that are part of it."""
        return type(self)((whole, *(member for member in self if member.part_of in whole.spellings)))

    def solids(self) -> list[Self]:
        """Each structure once: a jaw with its teeth and canals, and any other alone."""
        names = {name for member in self for name in member.spellings}
        return [self.solid(member) for member in self if member.part_of not in names]

    def to_json(self) -> list[dict[str, Any]]:
        return [asdict(member) for member in self]

    @classmethod
    def from_json(cls, entries: list[Mapping[str, Any]]) -> Self:
        return cls(tuple(map(Structure.from_json, entries)))
