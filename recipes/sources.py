"""Which of the data may be trained on. A recipe sees nothing else."""

from dentitions import HELD_OUT

_TRAINING = ("anatomy/**/*", "scans/*", "openkbp/imagesTr/*", "openkbp/labelsTr/*", "openkbp/dataset.json")


def training_data(data, folder):
    """Fill `folder` with links to the files of `data` that may be trained on, and return it."""
    held_out = {data / "anatomy" / "dentitions" / f"patient-{patient:02}.nii.gz" for patient in HELD_OUT}
    for path in {path for pattern in _TRAINING for path in data.glob(pattern) if path.is_file()} - held_out:
        link = folder / path.relative_to(data)
        if not link.is_symlink():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path.resolve())
    return folder
