"""A binary DICOM Segmentation (PS3.3 A.51) with exactly the voxels of the label map."""

import numpy as np
from pydicom import Dataset, uid
from pydicom.tag import Tag
from skimage.color import rgb2lab

from jawseg.anatomy import describe
from jawseg.outputs.dicom import common
from jawseg.outputs.dicom.common import code, decimals, item
from jawseg.pipeline.segmentation import Segmentation
from jawseg.scans.scan import Scan
from jawseg.volume import Grid


def build_seg(segmentation: Segmentation) -> Dataset:
    """Segments are numbered from 1 in the order of the label values."""
    scan = segmentation.scan
    labels = segmentation.labels.aligned_with(scan.frames[0].grid())
    named = sorted(segmentation.label_values.items(), key=lambda pair: pair[1])
    dataset = common.new_object(segmentation, uid.SegmentationStorage, "SEG", uid.ExplicitVRLittleEndian)
    dataset.update(_image_description(dataset, labels.grid))
    dataset.update(_dimensions())
    dataset.SegmentSequence = [_segment(number, name) for number, (name, _) in enumerate(named, 1)]
    dataset.ReferencedSeriesSequence = [
        item(
            SeriesInstanceUID=scan.frames[0].header.SeriesInstanceUID,
            ReferencedInstanceSequence=common.instance_references(scan),
        )
    ]
    was_lossy = any(frame.header.get("LossyImageCompression") == "01" for frame in scan.frames)
    dataset.LossyImageCompression = "01" if was_lossy else "00"

    places = _places(scan, labels.grid)
    groups, packed, spare_bits = [], [], np.empty(0, bool)
    for number, (_, value) in enumerate(named, 1):
        for index, plane in enumerate(labels.array):
            mask = plane == value
            # Empty frames are left out, but for the two from which a reader learns the size of the grid.
            if mask.any() or index in (0, len(places) - 1):
                groups.append(
                    item(
                        **places[index],
                        FrameContentSequence=[item(DimensionIndexValues=[number, index + 1])],
                        SegmentIdentificationSequence=[item(ReferencedSegmentNumber=number)],
                    )
                )
                bits = np.concatenate([spare_bits, mask.ravel()])  # A frame may start in the middle of a byte.
                bits, spare_bits = np.split(bits, [len(bits) // 8 * 8])
                packed.append(np.packbits(bits, bitorder="little"))
    dataset.NumberOfFrames, dataset.PerFrameFunctionalGroupsSequence = len(groups), groups
    packed.append(np.packbits(spare_bits, bitorder="little"))
    dataset.add_new("PixelData", "OB", np.concatenate(packed).tobytes())
    return dataset


def _image_description(dataset: Dataset, grid: Grid) -> Dataset:
    _, down, across = (grid.affine[:3, :3] / grid.spacing_mm).T
    step, *pixel = decimals(grid.spacing_mm)
    geometry = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=decimals([*across, *down]))],
        PixelMeasuresSequence=[item(PixelSpacing=pixel, SliceThickness=step, SpacingBetweenSlices=step)],
    )
    return item(
        ImageType=["DERIVED", "PRIMARY"],
        ContentDate=dataset.InstanceCreationDate,
        ContentTime=dataset.InstanceCreationTime,
        ContentLabel="JAWSEG",
        ContentDescription=dataset.SeriesDescription,
        ContentCreatorName="",
        SegmentationType="BINARY",
        SegmentsOverlap="NO",
        Rows=grid.shape[1],
        Columns=grid.shape[2],
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        PixelRepresentation=0,
        BitsAllocated=1,
        BitsStored=1,
        HighBit=0,
        SharedFunctionalGroupsSequence=[geometry],
    )


def _dimensions() -> Dataset:
    """Frames are indexed by segment, then by position."""
    organisation = uid.generate_uid(None)
    pointers = {
        "ReferencedSegmentNumber": "SegmentIdentificationSequence",
        "ImagePositionPatient": "PlanePositionSequence",
    }
    return item(
        DimensionOrganizationSequence=[item(DimensionOrganizationUID=organisation)],
        DimensionIndexSequence=[
            item(
                DimensionOrganizationUID=organisation, DimensionIndexPointer=Tag(key), FunctionalGroupPointer=Tag(group)
            )
            for key, group in pointers.items()
        ],
    )


def _segment(number: int, name: str) -> Dataset:
    category, kind = common.category_and_type(name)
    lab = (rgb2lab(np.divide(describe(name, 0).colour, 255)) + np.array([0, 128, 128])) / (100, 255, 255)
    return item(
        SegmentNumber=number,
        SegmentLabel=common.text(name),
        SegmentAlgorithmType="AUTOMATIC",
        SegmentAlgorithmName="jawseg",
        SegmentedPropertyCategoryCodeSequence=category,
        SegmentedPropertyTypeCodeSequence=kind,
        RecommendedDisplayCIELabValue=[round(part * 0xFFFF) for part in lab.tolist()],
    )


def _places(scan: Scan, grid: Grid) -> list[dict[str, list[Dataset]]]:
    """For each slice of the grid: its position, and the source frame that it is, or lies nearest to."""
    heights = grid.to_index([frame.position_mm for frame in scan.frames])[:, 0]
    purpose = code("121322", "Source image for image processing operation", "DCM")
    derivation = code("113076", "Segmentation", "DCM")
    places = []
    for index in range(grid.shape[0]):
        source = common.frame_reference(scan.frames[np.abs(heights - index).argmin()])
        source.PurposeOfReferenceCodeSequence = purpose
        source.SpatialLocationsPreserved = "NO" if scan.rectified else "YES"
        places.append(
            {
                "DerivationImageSequence": [item(SourceImageSequence=[source], DerivationCodeSequence=derivation)],
                "PlanePositionSequence": [item(ImagePositionPatient=decimals(grid.to_mm((index, 0, 0))))],
            }
        )
    return places
