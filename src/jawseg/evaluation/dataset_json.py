"""nnU-Net's `dataset.json`, in both of its versions, with the keys that jawseg adds."""

import difflib
import itertools
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jawseg.anatomy import canonical_name, structure_name
from jawseg.anatomy.naming import names_by_value, split_list
from jawseg.errors import JawsegError
from jawseg.scans.paths import composed

_KEYS = ("labels", "patients", "absent", "unlabelled", "structures")
#: A key that is this much like one of ours is a misspelling of it.
_MISSPELT_RATIO = 0.85


@dataclass(frozen=True)
class Description:
    #: The label names by value, without the background and `ignore`.
    names: Mapping[int, str] = field(default_factory=dict)
    #: The value of voxels that nobody has labelled.
    ignore_value: int | None = None
    #: The patient of each case that is listed.
    patients: Mapping[str, str] = field(default_factory=dict)
    #: Structures that are in the scans but drawn as background.
    unlabelled: tuple[str, ...] = ()
    #: By case, the structures that the patient does not have.
    absent: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    title: str = ""
    #: By name, what the data set says a structure is, as JSON.
    structures: Mapping[str, Any] = field(default_factory=dict)

    @property
    def all_names(self) -> dict[int, str]:
        """`names`, with `ignore`."""
        return {**self.names, **({self.ignore_value: "ignore"} if self.ignore_value else {})}


def read_description(*folders: Path) -> Description:
    """The `dataset.json` of the first folder that has one; an empty description if none has."""
    found = (sorted(folder.glob("dataset.json", case_sensitive=False), reverse=True) for folder in folders)
    path = next(itertools.chain.from_iterable(found), None)
    if path is None:
        return Description()
    try:
        return _parse(json.loads(path.read_bytes()))
    except (OSError, ValueError, RecursionError, JawsegError) as error:
        raise JawsegError(f"Cannot read {path}: {error}", code="invalid_dataset") from error


def _parse(content: Any) -> Description:
    content = {_key(key): value for key, value in _mapping(content, "the whole file").items()}
    # Other keys are other tools'. But "patient", passed over, would let a patient into both sets.
    for key in (key for key, value in content.items() if isinstance(value, dict | list)):
        if (meant := difflib.get_close_matches(key, _KEYS, 1, cutoff=_MISSPELT_RATIO)) and meant[0] not in content:
            raise JawsegError(f'Expected the key "{meant[0]}", got "{key}".')
    labels, patients, absent = (_mapping(content.get(key) or {}, key) for key in ("labels", "patients", "absent"))
    if all(key.strip().isdigit() for key in labels):
        names = names_by_value((str(name), value) for value, name in labels.items())
    else:
        names = names_by_value((name, value) for name, values in labels.items() for value in _list(values))
    ignored = [value for value, name in names.items() if name == "ignore"]
    if not all(isinstance(patient, str | int) for patient in patients.values()):
        raise JawsegError('Expected "patients" to give each case one patient, as in {"case_1": "patient_a"}.')
    return Description(
        names={value: name for value, name in names.items() if name != "ignore"},
        ignore_value=ignored[0] if ignored else None,
        patients={_name(case): _name(patient) for case, patient in patients.items() if _name(patient)},
        unlabelled=_structures(content.get("unlabelled") or []),
        absent={_name(case): _structures(missing) for case, missing in absent.items()},
        title=str(content.get("name") or ""),
        structures=_mapping(content.get("structures") or {}, "structures"),
    )


def _key(written: str) -> str:
    return canonical_name(written).replace("labeled", "labelled")


def _name(written: object) -> str:
    """Of a case or a patient. Two that look the same are the same, however their accents are stored."""
    return composed(str(written).strip())


def _mapping(value: Any, where: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise JawsegError(f"Expected {where} to be a JSON object, got {json.dumps(value)[:60]}.")
    return value


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _structures(names: Any) -> tuple[str, ...]:
    items = [item for item in _list(names) if item]
    if not all(isinstance(item, str) for item in items):
        raise JawsegError(f"Expected a list of names of structures, got {json.dumps(names)[:60]}.")
    return tuple(structure_name(name) for item in items for name in split_list(item))
