"""What a file's name says about it."""

import os
from pathlib import Path

NIFTI_SUFFIXES = (".nii.gz", ".nii")
#: Longer suffixes stand before those that they end in.
VOLUME_SUFFIXES = (*NIFTI_SUFFIXES, ".seg.nrrd", ".nrrd", ".seg.nhdr", ".nhdr", ".mha", ".mhd", ".gipl.gz", ".gipl")


def volume_suffix(path: str | os.PathLike[str]) -> str:
    """The entry of `VOLUME_SUFFIXES` that the name ends in, in any case; empty if none."""
    name = Path(path).name.lower()
    return next((suffix for suffix in VOLUME_SUFFIXES if name.endswith(suffix)), "")


def is_volume_file(path: str | os.PathLike[str]) -> bool:
    """Whether the name is that of a NIfTI, NRRD, MetaImage or GIPL file. Hidden files and folders are not."""
    path = Path(path)
    return bool(volume_suffix(path)) and not path.name.startswith(".") and not path.is_dir()


def case_name(path: str | os.PathLike[str]) -> str:
    """A file's name without its format's suffix (`a.nii.gz`, `a.zip` and `a.dcm` give `a`), or a folder's name."""
    path = Path(os.path.abspath(path))  # noqa: PTH100 (a link keeps its own name)
    if path.is_dir():
        return path.name
    if suffix := volume_suffix(path):
        return path.name[: -len(suffix)]
    return path.stem if path.suffix.lower() in (".zip", ".dcm") else path.name
