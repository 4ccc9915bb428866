"""What a DICOM object takes from its scan: the patient and study, references to the images, and their history."""

from pydicom import DataElement, Dataset, uid
from pydicom.charset import convert_encodings
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element

from jawseg.errors import JawsegError
from jawseg.outputs.dicom.encoding import Elements, decimals
from jawseg.scans.dicom.values import number, numbers, text
from jawseg.scans.scan import Frame, Scan

#: Written empty where the scan lacks them.
_COPIED = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "PositionReferenceIndicator"),
    *("StudyDate", "StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName"),
)
_COPIED_IF_PRESENT = ("IssuerOfPatientID", "StudyDescription")
#: An element's tag and length, with implicit VR.
_ELEMENT_HEAD_BYTES = 8
#: Dental scanners put many frames in a file of these classes, but a reference to one may not carry a frame number.
_SINGLE_FRAME_CLASSES = (uid.CTImageStorage, uid.SecondaryCaptureImageStorage)
#: Transfer syntaxes that always lose something, whether or not the header says so, and the name of their method.
_LOSSY_METHODS: dict[str, str] = {uid.JPEGBaseline8Bit: "ISO_10918_1", uid.JPEGExtended12Bit: "ISO_10918_1"}


def check_source(scan: Scan, output: str) -> None:
    """Refuses a scan that a DICOM object could not refer to."""
    if not scan.frames:
        raise JawsegError(
            f"The output {output} refers to a DICOM series, and this scan is not DICOM.", code="needs_dicom"
        )
    for keyword in "StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID":
        if not all(text(frame.header, keyword) for frame in scan.frames):
            raise JawsegError(
                f"The output {output} refers to the scan by its {keyword}, and this scan has none.", code="needs_dicom"
            )


def patient_and_study(header: Dataset) -> dict[str, bytes]:
    """An archive matches on these, so they are copied as they are, even where they break a rule."""
    found = {keyword: stored_bytes(header, keyword) for keyword in (*_COPIED, *_COPIED_IF_PRESENT)}
    return {keyword: value for keyword, value in found.items() if value or keyword in _COPIED}


def stored_bytes(header: Dataset, keyword: str) -> bytes:
    """A text attribute as it is in the file, without its padding."""
    element = header.get_item(keyword)
    if isinstance(element, DataElement):  # Someone has looked at it, so pydicom has decoded it.
        stream = DicomBytesIO()
        stream.is_implicit_VR = stream.is_little_endian = True
        write_data_element(stream, element, convert_encodings(header.original_character_set))
        return stream.getvalue()[_ELEMENT_HEAD_BYTES:].rstrip(b"\0 ")
    return (element.value or b"").rstrip(b"\0 ") if element else b""


def images_by_study(scan: Scan) -> dict[str, dict[str, list[Elements]]]:
    """A reference to each file, by the UIDs of its study and its series. Some exports give each slice its own."""
    studies: dict[str, dict[str, list[Elements]]] = {}
    for header in _headers(scan):
        series = studies.setdefault(text(header, "StudyInstanceUID"), {})
        series.setdefault(text(header, "SeriesInstanceUID"), []).append(_image_reference(header))
    return studies


def frame_reference(frame: Frame) -> Elements:
    reference = _image_reference(frame.header)
    if number(frame.header, "NumberOfFrames") > 1 and reference["ReferencedSOPClassUID"] not in _SINGLE_FRAME_CLASSES:
        reference["ReferencedFrameNumber"] = frame.index + 1
    return reference


def lossy_compression(scan: Scan) -> Elements:
    """What is made from an image that was once compressed with loss must say so. It names the worst of the files."""
    lossy = [header for header in _headers(scan) if text(header, "LossyImageCompression") == "01" or _method(header)]
    if not lossy:
        return {"LossyImageCompression": "00"}
    worst = max(lossy, key=lambda header: max(numbers(header, "LossyImageCompressionRatio"), default=0))
    elements = {
        "LossyImageCompression": "01",
        "LossyImageCompressionRatio": decimals(numbers(worst, "LossyImageCompressionRatio")),
        "LossyImageCompressionMethod": stored_bytes(worst, "LossyImageCompressionMethod") or _method(worst),
    }
    return {keyword: value for keyword, value in elements.items() if value}


def _method(header: Dataset) -> str | None:
    return _LOSSY_METHODS.get(text(header.file_meta, "TransferSyntaxUID"))


def _headers(scan: Scan) -> list[Dataset]:
    return list({text(frame.header, "SOPInstanceUID"): frame.header for frame in scan.frames}.values())


def _image_reference(header: Dataset) -> Elements:
    return {
        "ReferencedSOPClassUID": text(header, "SOPClassUID"),
        "ReferencedSOPInstanceUID": text(header, "SOPInstanceUID"),
    }
