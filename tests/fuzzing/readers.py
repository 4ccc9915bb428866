"""The fuzzers. Each writes one input into a folder, and gives the function that reads it."""

import random
import tempfile
from pathlib import Path

from fuzzing.dicom import dicom, seg
from fuzzing.lists import lists
from fuzzing.model_files import model
from fuzzing.volume_files import gipl, metaimage, nifti, nrrd

from jawseg.errors import JawsegError

FUZZERS = {fuzzer.__name__: fuzzer for fuzzer in (dicom, seg, nrrd, metaimage, gipl, nifti, model, lists)}


def outcome(name, seed):
    """The error's code, or "read". Any other exception is a fault, which the name and the seed reproduce."""
    with tempfile.TemporaryDirectory(prefix=f"fuzz-{name}-{seed}-") as folder:
        read = FUZZERS[name](random.Random(seed), Path(folder))
        try:
            read()
        except JawsegError as error:
            return error.code
    return "read"
