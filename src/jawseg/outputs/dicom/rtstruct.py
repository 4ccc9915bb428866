"""An RT Structure Set (PS3.3 A.19), with contours in the planes of the scan's own frames."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from pydicom import uid

from jawseg.anatomy import Structure
from jawseg.outputs.content import Content
from jawseg.outputs.dicom import common, source
from jawseg.outputs.dicom.encoding import Elements, write_object
from jawseg.outputs.dicom.outlines import outlines
from jawseg.outputs.formats import FILE_OF
from jawseg.outputs.layers import layers_of
from jawseg.pipeline.segmentation import Segmentation
from jawseg.resample import resample_labels
from jawseg.scans.scan import Scan
from jawseg.volume import Volume

#: The class by which structure sets, by convention, refer to their study.
_DETACHED_STUDY = "1.2.840.10008.3.1.2.3.1"
#: A tooth's ROI has this plus its FDI number, which no label's value can be.
_TEETH_FROM = 1000


def write_rtstruct(content: Content, folder: Path) -> None:
    """A structure's ROI has its value for a number."""
    segmentation, scan = content.segmentation, content.segmentation.scan
    elements, characters = common.new_object(segmentation, uid.RTStructureSetStorage, "RTSTRUCT")
    frame_uid = elements["FrameOfReferenceUID"]
    regions, drawings, observations = [], [], []
    for layer in layers_of(segmentation):
        contours = _contours(scan.to_file_space(layer.labels), scan)
        for structure in layer.structures:
            number = structure.value + (_TEETH_FROM if layer.is_teeth else 0)
            region = {
                "ROINumber": number,
                "ReferencedFrameOfReferenceUID": frame_uid,
                "ROIGenerationAlgorithm": common.algorithm_type(segmentation),
                **characters.in_item("ROIName", structure.name),
                **common.caution("ROIDescription", structure, segmentation),
            }
            regions.append(region)
            drawn = {"ContourSequence": contours[structure.value]} if structure.value in contours else {}
            drawings.append({"ReferencedROINumber": number, "ROIDisplayColor": list(structure.colour), **drawn})
            observations.append(_observation(number, structure, segmentation))
    elements |= {
        "OperatorsName": "",
        "StructureSetLabel": "jawseg",
        "StructureSetDate": elements["InstanceCreationDate"],
        "StructureSetTime": elements["InstanceCreationTime"],
        "ApprovalStatus": "UNAPPROVED",
        "ReferencedFrameOfReferenceSequence": [
            {"FrameOfReferenceUID": frame_uid, "RTReferencedStudySequence": _studies(scan)}
        ],
        "StructureSetROISequence": regions,
        "ROIContourSequence": drawings,
        "RTROIObservationsSequence": observations,
    }
    # With explicit VR, a contour could not be longer than 64 kB.
    write_object(folder / FILE_OF["rtstruct"], elements, uid.ImplicitVRLittleEndian)


def _observation(number: int, structure: Structure, segmentation: Segmentation) -> Elements:
    return {
        "ObservationNumber": number,
        "ReferencedROINumber": number,
        "SegmentedPropertyCategoryCodeSequence": [common.category_code(structure)],
        "RTROIIdentificationCodeSequence": [common.type_code(structure, segmentation)],
        "RTROIInterpretedType": "ORGAN",
        "ROIInterpreter": "",
    }


def _studies(scan: Scan) -> list[Elements]:
    return [
        {
            "ReferencedSOPClassUID": _DETACHED_STUDY,
            "ReferencedSOPInstanceUID": study,
            "RTReferencedSeriesSequence": [
                {"SeriesInstanceUID": key, "ContourImageSequence": images} for key, images in series.items()
            ],
        }
        for study, series in source.images_by_study(scan).items()
    ]


def _contours(labels: Volume, scan: Scan) -> dict[int, list[Elements]]:
    """By label value, for those that are not empty."""
    contours = defaultdict[int, list[Elements]](list)
    for index, frame in enumerate(scan.frames):
        grid, image = frame.grid(), [source.frame_reference(frame)]
        plane = resample_labels(labels, grid).array[0] if scan.rectified else labels.array[index]
        for value in common.values_in_plane(plane):
            for polygon in outlines(plane == value):
                points_mm = grid.to_mm(np.insert(polygon, 0, 0, axis=1)).round(4)
                contours[value].append(
                    {
                        "ContourImageSequence": image,
                        "ContourGeometricType": "CLOSED_PLANAR",
                        "NumberOfContourPoints": len(polygon),
                        # As bytes, since pydicom would make an object of each number.
                        "ContourData": "\\".join(map(str, points_mm.ravel().tolist())).encode(),
                    }
                )
    return dict(contours)
