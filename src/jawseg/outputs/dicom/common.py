"""What both DICOM objects say of themselves and of each structure."""

from datetime import datetime
from importlib import metadata

import numpy as np
from pydicom import uid

from jawseg.anatomy import Code, Side, Structure
from jawseg.outputs.dicom import source
from jawseg.outputs.dicom.characters import CharacterSet
from jawseg.outputs.dicom.encoding import Elements
from jawseg.outputs.estimates import canals_in, estimate_note
from jawseg.pipeline.segmentation import Segmentation
from jawseg.scans.dicom.values import text

_ANATOMICAL_STRUCTURE = Code("91723000", "Anatomical Structure")
_TISSUE = Code("85756007", "Tissue")
_SIDES = {Side.RIGHT: Code("24028007", "Right"), Side.LEFT: Code("7771000", "Left")}
_BOTH_SIDES = Code("51440002", "Bilateral")


def new_object(segmentation: Segmentation, sop_class: str, modality: str) -> tuple[Elements, CharacterSet]:
    """The only instance of a new series in the scan's study and frame of reference, and how its text is encoded."""
    header, now = segmentation.scan.frames[0].header, datetime.now()
    copied = source.patient_and_study(header)
    names = [segmentation.model_name, *segmentation.structures.labels]
    characters = CharacterSet.choose(source.stored_bytes(header, "SpecificCharacterSet"), copied.values(), names)
    made_up_frame = uid.generate_uid(entropy_srcs=[text(header, "SeriesInstanceUID")])
    elements = {
        **characters.declaration,
        **copied,
        "StudyInstanceUID": text(header, "StudyInstanceUID"),
        "FrameOfReferenceUID": text(header, "FrameOfReferenceUID") or made_up_frame,
        "SOPClassUID": sop_class,
        "SOPInstanceUID": uid.generate_uid(None),
        "InstanceCreationDate": f"{now:%Y%m%d}",
        "InstanceCreationTime": f"{now:%H%M%S}",
        "InstanceNumber": 1,
        "Modality": modality,
        "SeriesInstanceUID": uid.generate_uid(None),
        "SeriesNumber": 900,
        "SeriesDescription": f"jawseg{', corrected' if segmentation.corrected else ''} (research use only)",
        "Manufacturer": "jawseg",
        "ManufacturerModelName": characters.at_top(segmentation.model_name),
        "DeviceSerialNumber": segmentation.model_sha256 or "0",
        "SoftwareVersions": metadata.version("jawseg"),
    }
    return elements, characters


def algorithm_type(segmentation: Segmentation) -> str:
    return "SEMIAUTOMATIC" if segmentation.corrected else "AUTOMATIC"


def code(value: str, meaning: str, scheme: str = "SCT") -> Elements:
    return {"CodeValue": value, "CodingSchemeDesignator": scheme, "CodeMeaning": meaning}


def category_code(structure: Structure) -> Elements:
    """A structure without a code, such as one of the user's own, is plain tissue."""
    return code(*(_ANATOMICAL_STRUCTURE if structure.code else _TISSUE))


def type_code(structure: Structure, segmentation: Segmentation) -> Elements:
    """A canal's says which sides were drawn. A tooth's own code has its side."""
    kind = code(*(structure.code or _TISSUE))
    if sides := [Side(side) for side in canals_in(structure, segmentation.structures, segmentation.canals)]:
        kind["SegmentedPropertyTypeModifierCodeSequence"] = [code(*(_BOTH_SIDES if sides[1:] else _SIDES[sides[0]]))]
    return kind


def caution(keyword: str, structure: Structure, segmentation: Segmentation) -> Elements:
    """A description of a canal that is partly estimated, or of a tooth whose number is in doubt; else nothing."""
    note = estimate_note(canals_in(structure, segmentation.structures, segmentation.canals))
    if segmentation.teeth and structure not in segmentation.structures and segmentation.teeth[structure.value].in_doubt:
        note = "The number of this tooth is in doubt."
    return {keyword: note} if note else {}


def values_in_plane(plane: np.ndarray) -> list[int]:
    """The labels that a plane of uint8 holds."""
    return np.flatnonzero(np.bincount(plane[plane != 0])).tolist()
