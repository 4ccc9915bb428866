"""Lists of cases, and `dataset.json`."""

import functools
import json

from fuzzing.mutations import change_json, damaged, edited, encoded, times

from jawseg.batch.case_list import read_case_list
from jawseg.evaluation.dataset_json import read_description

TABLES = [
    ["case,scan,series", "1,scans/a.nii,2", 'b,"scans/é, J.nii",', "c,scans,3"],
    ["Scans,,", "id,path,CT,notes", '1,scans\\a.nii,CT,"two', 'lines"'],
    ["scans/a.nii", "scans/é, J.nii", "~/gone"],
]
DESCRIPTIONS = [
    {"name": "a", "labels": {"background": 0, "jaw": [1, 2], "ignore": 3}, "patients": {"a": "p", "b": 2}},
    {"labels": {"0": "background", "1": "mandible"}, "absent": {"a": ["maxilla"]}, "unlabelled": "maxilla, teeth"},
]


def lists(rng, folder):
    return (_case_list if rng.random() < 0.7 else _description)(rng, folder)


def _case_list(rng, folder):
    (folder / "scans").mkdir()
    for name in ("a.nii", "é, J.nii"):
        (folder / "scans" / name).touch()
    more = ["", ",,", "sep=;", "# a", '"', "scan", "scan,path", ",scan", "é/" * 3000, "a," * 3000, '"' + "a" * 200_000]
    lines = edited(rng, rng.choice(TABLES), more, ["scan", "ct", "series", "scans", "a;b", '"""', "\n", "\r", "../.."])
    delimiter = rng.choice(",,;\t|")
    data = encoded(rng, [line.replace(",", delimiter) for line in lines])
    (folder / "list.csv").write_bytes(damaged(rng, data) if rng.random() < 0.2 else data)
    return functools.partial(read_case_list, folder / "list.csv")


def _description(rng, folder):
    content = json.loads(json.dumps(rng.choice(DESCRIPTIONS)))
    for _ in times(rng):
        change_json(rng, content)
    data = json.dumps(content).encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))
    (folder / "dataset.json").write_bytes(damaged(rng, data) if rng.random() < 0.2 else data)
    return functools.partial(read_description, folder)
