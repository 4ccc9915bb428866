"""Which cases are scans of one patient."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from jawseg.training.datasets.checking import Checked
from jawseg.training.datasets.dataset import Case


def with_patients(cases: Sequence[Case], checks: Sequence[Checked], written: Mapping[str, str]) -> list[Case]:
    """Join copies of a scan, and cases with the same patient in `written` or, if not there, in their DICOM headers.

    A patient who is not written is named after their first case, so no DICOM identifier gets out.
    """
    from scipy.cluster.hierarchy import DisjointSet

    patients = [written.get(case.name, "") for case in cases]
    groups, first_with = DisjointSet(range(len(cases))), dict[object, int]()
    written_first = sorted(range(len(cases)), key=lambda index: not patients[index])
    for index in written_first:
        patient, checked = patients[index].casefold(), checks[index]
        first_with.setdefault(checked.dicom_patient, index)
        for key in filter(None, (checked.fingerprint, patient or checked.dicom_patient)):
            groups.merge(first_with.setdefault(key, index), index)
    names: dict[int, str] = {}
    for index in written_first:
        names.setdefault(groups[index], patients[index] or cases[index].name)
    return [replace(case, patient=names[groups[index]]) for index, case in enumerate(cases)]
