"""What both DICOM objects share: the patient and study, references to the scan, and anatomical codes."""

from collections.abc import Iterable
from datetime import datetime
from importlib import metadata
from typing import Any

from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

from jawseg.anatomy import canonical_name
from jawseg.pipeline.segmentation import Segmentation
from jawseg.scans.scan import Frame, Scan

#: SNOMED CT, as listed in DICOM PS3.16.
_ANATOMY = {
    "maxilla": ("70925003", "Maxilla"),
    "mandible": ("91609006", "Mandible"),
    "upper_teeth": ("39481002", "Maxillary dental arch"),
    "lower_teeth": ("88176008", "Mandibular dental arch"),
}
_ANATOMICAL_STRUCTURE = ("91723000", "Anatomical Structure")
_TISSUE = ("85756007", "Tissue")

#: Copied from the scan; written empty where it lacks them.
_COPIED = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "PositionReferenceIndicator"),
    *("StudyInstanceUID", "StudyDate", "StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName"),
)
_COPIED_IF_PRESENT = ("IssuerOfPatientID", "StudyDescription")
_LONGEST_TEXT_BYTES = 64
#: Dental scanners put many frames in a file of these classes, but a reference to one may not carry a frame number.
_SINGLE_FRAME_CLASSES = (uid.CTImageStorage, uid.SecondaryCaptureImageStorage)


def item(**elements: Any) -> Dataset:
    dataset = Dataset()
    for keyword, value in elements.items():
        setattr(dataset, keyword, value)
    return dataset


def new_object(segmentation: Segmentation, sop_class: str, modality: str, transfer_syntax: str) -> Dataset:
    """The only instance of a new series in the scan's study and frame of reference."""
    source, now = segmentation.scan.frames[0].header, datetime.now()
    dataset = item(
        SpecificCharacterSet="ISO_IR 192",
        SOPClassUID=sop_class,
        SOPInstanceUID=uid.generate_uid(None),
        InstanceCreationDate=f"{now:%Y%m%d}",
        InstanceCreationTime=f"{now:%H%M%S}",
        InstanceNumber=1,
        Modality=modality,
        SeriesInstanceUID=uid.generate_uid(None),
        SeriesNumber=900,
        SeriesDescription="jawseg (research use only)",
        FrameOfReferenceUID=source.get("FrameOfReferenceUID")
        or uid.generate_uid(entropy_srcs=[source.SeriesInstanceUID]),
        Manufacturer="jawseg",
        ManufacturerModelName=text(segmentation.model_name),
        DeviceSerialNumber=segmentation.model_sha256 or "0",
        SoftwareVersions=metadata.version("jawseg"),
    )
    for keyword in (*_COPIED, *filter(source.get, _COPIED_IF_PRESENT)):
        value = source.get(keyword) or ""
        # A name keeps the bytes of the scan's character set until it is made text.
        setattr(dataset, keyword, str(value) if keyword.endswith("Name") else value)
    dataset.file_meta = FileMetaDataset(item(TransferSyntaxUID=transfer_syntax))
    return dataset


def instance_references(scan: Scan) -> list[Dataset]:
    """One for each file of the scan."""
    headers = {frame.header.SOPInstanceUID: frame.header for frame in scan.frames}
    return [_instance_reference(header) for header in headers.values()]


def frame_reference(frame: Frame) -> Dataset:
    reference = _instance_reference(frame.header)
    if int(frame.header.get("NumberOfFrames") or 1) > 1 and frame.header.SOPClassUID not in _SINGLE_FRAME_CLASSES:
        reference.ReferencedFrameNumber = frame.index + 1
    return reference


def _instance_reference(header: Dataset) -> Dataset:
    return item(ReferencedSOPClassUID=header.SOPClassUID, ReferencedSOPInstanceUID=header.SOPInstanceUID)


def code(value: str, meaning: str, scheme: str = "SCT") -> list[Dataset]:
    return [item(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)]


def category_and_type(name: str) -> tuple[list[Dataset], list[Dataset]]:
    """The codes of a label. One of the user's own is plain tissue."""
    anatomy = _ANATOMY.get(canonical_name(name))
    return code(*(_ANATOMICAL_STRUCTURE if anatomy else _TISSUE)), code(*(anatomy or _TISSUE))


def text(value: str) -> str:
    """A user's text as one DICOM Long String, where a backslash would start a second value."""
    printable = "".join(filter(str.isprintable, " ".join(value.split()))).replace("\\", "/")
    return printable.encode()[:_LONGEST_TEXT_BYTES].decode(errors="ignore") or "unnamed"


def decimals(values: Iterable[float]) -> list[str]:
    """Numbers as Decimal Strings, which hold 16 characters."""
    return [f"{round(float(value), 9) + 0.0:.10g}" for value in values]
