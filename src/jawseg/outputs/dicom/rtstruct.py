"""An RT Structure Set (PS3.3 A.19), with contours in the planes of the scan's own frames."""

import numpy as np
from pydicom import Dataset, uid

from jawseg.anatomy import describe
from jawseg.outputs.dicom import common
from jawseg.outputs.dicom.common import item
from jawseg.outputs.dicom.outlines import outlines
from jawseg.pipeline.segmentation import Segmentation
from jawseg.resample import resample_labels
from jawseg.scans.scan import Scan

#: The class by which structure sets, by convention, refer to their study.
_DETACHED_STUDY = "1.2.840.10008.3.1.2.3.1"


def build_rtstruct(segmentation: Segmentation) -> Dataset:
    """Each ROI's number is its label's value."""
    # With explicit VR, a contour could not be longer than 64 kB.
    dataset = common.new_object(segmentation, uid.RTStructureSetStorage, "RTSTRUCT", uid.ImplicitVRLittleEndian)
    dataset.update(
        item(
            OperatorsName="",
            StructureSetLabel="jawseg",
            StructureSetDate=dataset.InstanceCreationDate,
            StructureSetTime=dataset.InstanceCreationTime,
            ApprovalStatus="UNAPPROVED",
            ReferencedFrameOfReferenceSequence=[_frame_of_reference(segmentation.scan, dataset.FrameOfReferenceUID)],
            StructureSetROISequence=[],
            ROIContourSequence=[],
            RTROIObservationsSequence=[],
        )
    )
    contours = _contours(segmentation)
    for name, value in segmentation.label_values.items():
        category, kind = common.category_and_type(name)
        dataset.StructureSetROISequence.append(
            item(
                ROINumber=value,
                ROIName=common.text(name),
                ReferencedFrameOfReferenceUID=dataset.FrameOfReferenceUID,
                ROIGenerationAlgorithm="AUTOMATIC",
            )
        )
        drawn = {"ContourSequence": contours[value]} if contours[value] else {}
        dataset.ROIContourSequence.append(
            item(ReferencedROINumber=value, ROIDisplayColor=list(describe(name, 0).colour), **drawn)
        )
        dataset.RTROIObservationsSequence.append(
            item(
                ObservationNumber=value,
                ReferencedROINumber=value,
                SegmentedPropertyCategoryCodeSequence=category,
                RTROIIdentificationCodeSequence=kind,
                RTROIInterpretedType="ORGAN",
                ROIInterpreter="",
            )
        )
    return dataset


def _frame_of_reference(scan: Scan, frame_uid: str) -> Dataset:
    source = scan.frames[0].header
    series = item(SeriesInstanceUID=source.SeriesInstanceUID, ContourImageSequence=common.instance_references(scan))
    study = item(
        ReferencedSOPClassUID=_DETACHED_STUDY,
        ReferencedSOPInstanceUID=source.StudyInstanceUID,
        RTReferencedSeriesSequence=[series],
    )
    return item(FrameOfReferenceUID=frame_uid, RTReferencedStudySequence=[study])


def _contours(segmentation: Segmentation) -> dict[int, list[Dataset]]:
    scan, labels = segmentation.scan, segmentation.labels
    contours: dict[int, list[Dataset]] = {value: [] for value in segmentation.label_values.values()}
    for index, frame in enumerate(scan.frames):
        grid, image = frame.grid(), [common.frame_reference(frame)]
        plane = resample_labels(labels, grid).array[0] if scan.rectified else labels.array[index]
        for value, found in contours.items():
            for polygon in outlines(plane == value):
                contour = item(
                    ContourImageSequence=image, ContourGeometricType="CLOSED_PLANAR", NumberOfContourPoints=len(polygon)
                )
                # Given as bytes, which implicit VR writes as they are: pydicom would make an object of each number.
                contour.add_new("ContourData", "OB", _decimal_strings(grid.to_mm(np.insert(polygon, 0, 0, axis=1))))
                found.append(contour)
    return contours


def _decimal_strings(points_mm: np.ndarray) -> bytes:
    joined = "\\".join(map(str, points_mm.round(4).ravel().tolist()))
    return (joined + " " * (len(joined) % 2)).encode()
