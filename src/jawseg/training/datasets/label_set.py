"""Which structures a data set trains, and the value of each."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from jawseg.anatomy import (
    CANAL,
    JAWS,
    LABEL_VALUES,
    STANDARD,
    Jaw,
    Role,
    Structure,
    canonical_name,
    describe,
    give_values,
    structure_name,
)
from jawseg.anatomy.naming import LabelSpec, is_placeholder, listed, parse_labels
from jawseg.anatomy.own import with_description
from jawseg.errors import JawsegError
from jawseg.evaluation.dataset_json import Description
from jawseg.training.datasets import toothfairy
from jawseg.training.datasets.layers import Scheme, name_from_file, read_layers
from jawseg.training.datasets.layouts import Layout


def choose_scheme(layout: Layout, description: Description, labels: LabelSpec | None) -> Scheme:
    """Adds its problems and notes to `layout`, and takes from it the cases that a published set leaves unlabelled."""
    chosen, numbered = parse_labels(labels)
    _refuse_reserved_value(numbered)
    scheme = Scheme(
        file_names=numbered | description.all_names,
        chosen=() if numbered else tuple(chosen),
        oriented_by_labels=canonical_name(description.title).startswith("toothfairy"),
        described=_described(description, layout),
    )
    if description.names:
        layout.problems += [
            f"The labels to train call the value {value} {name}, but in dataset.json it is {written}."
            for value, name in numbered.items()
            if name not in (written := description.names.get(value, "not used"), _joined(written, scheme), "background")
        ]
    if not description.names and (default := _published_label(layout)):
        chosen = chosen or [default]
        _keep_labelled(layout, chosen)
    if not chosen:
        found = [name for name in description.names.values() if not _is_spare(name)] or _names_in_files(layout, scheme)
        chosen = list(dict.fromkeys(_joined(name, scheme) for name in found))
        if wholes := dict.fromkeys(_joined(name, scheme) for name in found if name not in chosen):
            layout.notes.append(f"Single teeth and sides are joined into {listed(wholes)}; results part them again.")
        if unknown := [name for name in scheme.described if name not in (*found, *chosen, *STANDARD.labels)]:
            layout.problems.append(f"dataset.json describes {listed(unknown)}, but the labels are {listed(found)}.")
    known = (*chosen, *description.names.values(), *STANDARD.labels)
    layout.problems += [
        f"dataset.json makes {name} part of {structure.part_of}, which is no label."
        for name, structure in scheme.described.items()
        if structure.part_of not in (None, *known)
    ]
    if description.ignore_value and "ignore" not in chosen:
        chosen.append("ignore")
    return replace(scheme, values=_numbering(chosen, scheme))


def _refuse_reserved_value(numbered: Mapping[int, str]) -> None:
    name = numbered.get(LABEL_VALUES.stop)
    if name and name not in ("ignore", "background", *STANDARD.labels):
        raise JawsegError(
            f"A model's labels have values from 1 to 254, so {name} cannot keep 255. For masks, give the name alone; "
            "for other label maps, name the value in dataset.json. The label then gets a free value.",
            code="invalid_labels",
        )


def _described(description: Description, layout: Layout) -> dict[str, Structure]:
    described = {}
    for written, entry in description.structures.items():
        try:
            name = structure_name(written)
            described[name] = with_description(describe(name, 0), entry)
        except JawsegError as error:
            layout.problems.append(f"dataset.json: {error}")
    return described


def _joined(name: str, scheme: Scheme) -> str:
    """The label that a structure is trained under by default. Tooth numbers and the canal's sides are derived."""
    structure = scheme.structure(name)
    is_member = structure.role is Role.TEETH or structure.side is not None
    return structure.counts_as if structure.counts_as and is_member else name


def _published_label(layout: Layout) -> str | None:
    """The one structure of interest in PDDCA, which has nine organs, and in the first ToothFairy."""
    files = {image.name for image, _ in layout.cases.values()}
    folders = {path.parent.name for _, paths in layout.cases.values() for path in paths}
    if files == {"img.nrrd"} and folders == {"structures"}:
        return JAWS.select(Role.BONE, jaw=Jaw.LOWER).members[0].name
    return CANAL.name if files == {toothfairy.IMAGE_FILE} else None


def _keep_labelled(layout: Layout, chosen: list[str]) -> None:
    kept = {}
    for case, (image, paths) in layout.cases.items():
        files = {name_from_file(path, case): path for path in paths}
        if files.keys() >= set(chosen):
            kept[case] = image, [files[name] for name in chosen]
    if kept:
        if left_out := [case for case in layout.cases if case not in kept]:
            layout.notes.append(f"Left out, as they do not label {listed(chosen)}: {listed(left_out)}.")
        layout.cases = kept


def _is_spare(name: str) -> bool:
    """ToothFairy calls the numbers that no tooth has `NA`, `NA1` and so on."""
    return name == "background" or (name.startswith("na") and is_placeholder(name))


def _names_in_files(layout: Layout, scheme: Scheme) -> list[str]:
    names = set()
    for case, (_, paths) in layout.cases.items():
        with suppress(JawsegError, OSError):  # the check of each case reports these
            names |= {name for layer in read_layers(paths, case, scheme) for name in layer.names.values()}
    return sorted(names - {"background"})


def _numbering(names: list[str], scheme: Scheme) -> dict[str, int]:
    """The files' own numbers if each name has one that fits a byte; else those of `give_values`."""
    numbered = sorted(scheme.file_names.items(), reverse=True)
    own = {key: value for value, name in numbered for key in (_joined(name, scheme), name)}
    if not all(own.get(name, 256) < 256 for name in names) or len({own[name] for name in names}) < len(names):
        own = give_values(dict.fromkeys(names))
    return {name: own[name] for name in sorted(names, key=own.__getitem__)}
