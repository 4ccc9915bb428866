"""Which structures a data set trains, and the value of each."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from jawseg.anatomy import canonical_name, give_values, row_of
from jawseg.anatomy.naming import LabelSpec, is_placeholder, listed, parse_labels
from jawseg.errors import JawsegError
from jawseg.evaluation.dataset_json import Description
from jawseg.training.datasets import toothfairy
from jawseg.training.datasets.layers import Scheme, name_from_file, read_layers
from jawseg.training.datasets.layouts import Layout


def choose_scheme(layout: Layout, description: Description, labels: LabelSpec | None) -> Scheme:
    """Adds its problems and notes to `layout`, and takes from it the cases that a published set leaves unlabelled."""
    chosen, numbered = parse_labels(labels)
    if description.names:
        layout.problems += [
            f"--labels calls the value {value} {name}, but in dataset.json it is {written}."
            for value, name in numbered.items()
            if name not in (written := description.names.get(value, "not used"), row_of(written), "background")
        ]
    scheme = Scheme(
        file_names=numbered | description.all_names,
        oriented_by_labels=canonical_name(description.title).startswith("toothfairy"),
    )
    if not description.names and (default := _published_label(layout)):
        chosen = chosen or [default]
        _keep_labelled(layout, chosen)
    if not chosen:
        found = [name for name in description.names.values() if not _is_spare(name)] or _names_in_files(layout, scheme)
        chosen = list(dict.fromkeys(map(row_of, found)))
        if set(found) - set(chosen):
            layout.notes.append("Single teeth are joined into upper_teeth and lower_teeth.")
    if description.ignore_value and "ignore" not in chosen:
        chosen.append("ignore")
    return replace(scheme, values=_numbering(chosen, scheme.file_names))


def _published_label(layout: Layout) -> str | None:
    """The one structure of interest in PDDCA, which has nine organs, and in the first ToothFairy."""
    files = {image.name for image, _ in layout.cases.values()}
    folders = {path.parent.name for _, paths in layout.cases.values() for path in paths}
    if files == {"img.nrrd"} and folders == {"structures"}:
        return "mandible"
    return toothfairy.CANAL if files == {toothfairy.IMAGE_FILE} else None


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


def _numbering(names: list[str], file_names: Mapping[int, str]) -> dict[str, int]:
    """The files' own numbers if each name has one that fits a byte; else those of `give_values`."""
    own = {key: value for value, name in sorted(file_names.items(), reverse=True) for key in (row_of(name), name)}
    if not all(own.get(name, 256) < 256 for name in names) or len({own[name] for name in names}) < len(names):
        own = give_values(dict.fromkeys(names))
    return {name: own[name] for name in sorted(names, key=own.__getitem__)}
