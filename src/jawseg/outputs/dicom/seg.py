"""A binary DICOM Segmentation (PS3.3 A.51) with exactly the voxels of the label maps."""

import io
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom import uid
from pydicom.tag import Tag
from skimage.color import rgb2lab

from jawseg.anatomy import Structure
from jawseg.outputs.content import Content
from jawseg.outputs.dicom import common, source
from jawseg.outputs.dicom.characters import CharacterSet
from jawseg.outputs.dicom.common import code
from jawseg.outputs.dicom.encoding import Elements, decimals, write_object
from jawseg.outputs.formats import FILE_OF
from jawseg.outputs.layers import layers_of
from jawseg.pipeline.segmentation import Segmentation
from jawseg.scans.scan import Scan
from jawseg.volume import Grid


@dataclass(frozen=True, eq=False)
class _Segment:
    structure: Structure
    #: The label map that holds it, with the planes of the scan's frames along the first axis.
    array: np.ndarray
    #: The planes that get a frame.
    planes: list[int]


def write_seg(content: Content, folder: Path) -> None:
    """Segments are numbered from 1: the structures in the order of their values, then the teeth."""
    segmentation, scan = content.segmentation, content.segmentation.scan
    grid = scan.to_file_space(segmentation.labels).aligned_with(scan.frames[0].grid()).grid
    segments = _segments(segmentation, grid)
    elements, characters = common.new_object(segmentation, uid.SegmentationStorage, "SEG")
    elements |= _image_description(elements, grid) | _dimensions() | _references(scan) | source.lossy_compression(scan)
    elements |= {
        "SegmentsOverlap": "YES" if segmentation.teeth else "NO",
        "SegmentSequence": [
            {"SegmentNumber": number} | _description(segment.structure, segmentation, characters)
            for number, segment in enumerate(segments, 1)
        ],
        "NumberOfFrames": sum(len(segment.planes) for segment in segments),
        "PerFrameFunctionalGroupsSequence": _frame_groups(segments, _places(scan, grid)),
        "PixelData": _packed(one.array[plane] == one.structure.value for one in segments for plane in one.planes),
    }
    write_object(folder / FILE_OF["dicom-seg"], elements, uid.ExplicitVRLittleEndian)


def _segments(segmentation: Segmentation, grid: Grid) -> list[_Segment]:
    """Empty frames are left out, but for the structures' first and last, which tell a reader the size of the grid."""
    segments = []
    for layer in layers_of(segmentation):
        array = segmentation.scan.to_file_space(layer.labels).aligned_with(grid).array
        planes = defaultdict[int, set[int]](set)
        for index, plane in enumerate(array):
            for value in common.values_in_plane(plane):
                planes[value].add(index)
        ends = set() if layer.is_teeth else {0, len(array) - 1}
        for structure in sorted(layer.structures, key=lambda structure: structure.value):
            segments.append(_Segment(structure, array, sorted(planes[structure.value] | ends)))
    return segments


def _packed(masks: Iterable[np.ndarray]) -> io.BytesIO:
    """One bit for each pixel, in an even number of bytes. A frame may start in the middle of a byte."""
    packed, spare_bits = io.BytesIO(), np.empty(0, bool)
    for mask in masks:
        bits = np.concatenate([spare_bits, mask.ravel()])
        bits, spare_bits = np.split(bits, [len(bits) // 8 * 8])
        packed.write(np.packbits(bits, bitorder="little").data)
    packed.write(np.packbits(spare_bits, bitorder="little").data)
    packed.write(bytes(packed.tell() % 2))
    packed.seek(0)
    return packed


def _frame_groups(segments: list[_Segment], places: list[Elements]) -> list[Elements]:
    """The index of a position counts the planes that have a frame, from 1 and without a gap."""
    used = sorted({plane for segment in segments for plane in segment.planes})
    index_of = {plane: index for index, plane in enumerate(used, 1)}
    groups = []
    for number, segment in enumerate(segments, 1):
        owner = {"SegmentIdentificationSequence": [{"ReferencedSegmentNumber": number}]}
        for plane in segment.planes:
            indices = {"FrameContentSequence": [{"DimensionIndexValues": [number, index_of[plane]]}]}
            groups.append(places[plane] | indices | owner)
    return groups


def _image_description(elements: Elements, grid: Grid) -> Elements:
    _, down, across = (grid.affine[:3, :3] / grid.spacing_mm).T
    step, pixel = decimals(grid.spacing_mm[:1]), decimals(grid.spacing_mm[1:])
    geometry = {
        "PlaneOrientationSequence": [{"ImageOrientationPatient": decimals([*across, *down])}],
        "PixelMeasuresSequence": [{"PixelSpacing": pixel, "SliceThickness": step, "SpacingBetweenSlices": step}],
    }
    return {
        "ImageType": ["DERIVED", "PRIMARY"],
        "ContentDate": elements["InstanceCreationDate"],
        "ContentTime": elements["InstanceCreationTime"],
        "ContentLabel": "JAWSEG",
        "ContentDescription": elements["SeriesDescription"],
        "ContentCreatorName": "",
        "SegmentationType": "BINARY",
        "Rows": grid.shape[1],
        "Columns": grid.shape[2],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "PixelRepresentation": 0,
        "BitsAllocated": 1,
        "BitsStored": 1,
        "HighBit": 0,
        "SharedFunctionalGroupsSequence": [geometry],
    }


def _dimensions() -> Elements:
    """Frames are indexed by segment, then by position."""
    organisation = {"DimensionOrganizationUID": uid.generate_uid(None)}
    pointers = {
        "ReferencedSegmentNumber": "SegmentIdentificationSequence",
        "ImagePositionPatient": "PlanePositionSequence",
    }
    return {
        "DimensionOrganizationSequence": [organisation],
        "DimensionIndexSequence": [
            organisation | {"DimensionIndexPointer": Tag(key), "FunctionalGroupPointer": Tag(group)}
            for key, group in pointers.items()
        ],
    }


def _references(scan: Scan) -> Elements:
    def listed(series: dict[str, list[Elements]]) -> Elements:
        items = [{"SeriesInstanceUID": key, "ReferencedInstanceSequence": images} for key, images in series.items()]
        return {"ReferencedSeriesSequence": items}

    (_, own), *others = source.images_by_study(scan).items()
    elsewhere = [{"StudyInstanceUID": study} | listed(series) for study, series in others]
    return listed(own) | ({"StudiesContainingOtherReferencedInstancesSequence": elsewhere} if others else {})


def _description(structure: Structure, segmentation: Segmentation, characters: CharacterSet) -> Elements:
    lab = (rgb2lab(np.divide(structure.colour, 255)) + np.array([0, 128, 128])) / (100, 255, 255)
    return {
        **characters.in_item("SegmentLabel", structure.name),
        **common.caution("SegmentDescription", structure, segmentation),
        "SegmentAlgorithmType": common.algorithm_type(segmentation),
        "SegmentAlgorithmName": "jawseg",
        "SegmentedPropertyCategoryCodeSequence": [common.category_code(structure)],
        "SegmentedPropertyTypeCodeSequence": [common.type_code(structure, segmentation)],
        "RecommendedDisplayCIELabValue": [round(part * 0xFFFF) for part in lab.tolist()],
    }


def _places(scan: Scan, grid: Grid) -> list[Elements]:
    """For each plane of the grid: its position, and the source frame that it is, or lies nearest to."""
    heights = grid.to_index([frame.position_mm for frame in scan.frames])[:, 0]
    use = {
        "PurposeOfReferenceCodeSequence": [code("121322", "Source image for image processing operation", "DCM")],
        "SpatialLocationsPreserved": "NO" if scan.rectified else "YES",
    }
    derivation = {"DerivationCodeSequence": [code("113076", "Segmentation", "DCM")]}
    places = []
    for index in range(grid.shape[0]):
        image = source.frame_reference(scan.frames[np.abs(heights - index).argmin()])
        places.append(
            {
                "DerivationImageSequence": [derivation | {"SourceImageSequence": [image | use]}],
                "PlanePositionSequence": [{"ImagePositionPatient": decimals(grid.to_mm((index, 0, 0)))}],
            }
        )
    return places
