"""Which series of a disc to segment."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from jawseg.errors import JawsegError
from jawseg.scans.dicom.frames import slice_thickness_mm
from jawseg.scans.dicom.gaps import MAX_STEP_MM
from jawseg.scans.dicom.series import MIN_SLICES, Series
from jawseg.scans.dicom.values import text

#: A field of view of this size along an axis holds both jaws; more is no better.
JAWS_MM = 150.0
#: Slices thicker than this lose the teeth and the condyles.
THICK_SLICE_MM = 3.05
#: Test and monitoring scans have no more slices than this.
FEW_SLICES = 8
#: Steps that differ by less than this are shown as one.
EVEN_STEPS_RATIO = 1.1

_HEAD = re.compile("HEAD|NECK|SKULL|CRANI|FAC[EI]|JAW|MAND|MAXIL|DENT|TEETH|TMJ|SINUS|WHOLE")
_ELSEWHERE = re.compile(
    "CHEST|THORA|LUNG|ABD|PELV|LIVER|HEART|CARDI|[TL]SPINE|EXTREM|KNEE|FIBULA|\\b(LEG|HIP|ARM)S?\\b"
)
_BRAIN = re.compile("BRAIN|CEREB|ORBIT|TEMPORAL|\\bIAC\\b")
_ANONYMOUS = re.compile("|anon.*|unknown|none|removed|noname|patient|0+")


def choose_series(found: Sequence[Series], number: int | None, subject: object) -> Series:
    """Series `number`, or without one the best suited. `subject` is the folder, for messages."""
    if number is not None:
        candidates = [series for series in found if series.number == number]
        if not candidates:
            raise JawsegError(
                f"{subject} has no series {number}. Its series are {_numbers(found)}.", code="no_such_series"
            )
    else:
        _check_one_patient(found, subject)
        candidates = list(found)
    usable = [series for series in candidates if not series.problem]
    if not usable:
        largest = max(candidates, key=lambda series: series.shape[0])
        others = " No other series there can be segmented either." if len(candidates) > 1 else ""
        where = largest.files[0].path if len(largest.files) == 1 else subject
        raise JawsegError(f"Series {largest.number} ({where}) {largest.problem}.{others}", code=largest.problem_code)
    best = _best(usable)
    if number is None and (step := np.median(best.steps_mm)) > MAX_STEP_MM:
        raise JawsegError(
            f"The slices of series {best.number} ({subject}) are {step:.1f} mm apart, and filling such gaps would "
            f"invent anatomy. Export thinner slices, or choose series {best.number} by its number to insist.",
            code="slices_far_apart",
        )
    return best


def summary(series: Series) -> str:
    """Such as "330 slices of 360 x 360, 0.5 mm apart". It holds no text from the header."""
    slices, rows, columns = series.shape
    size = f"{slices} slice{'s' if slices > 1 else ''} of {columns} x {rows}"
    if not series.steps_mm.size:
        return size
    low, high = series.steps_mm.min(), series.steps_mm.max()
    steps = f"{np.median(series.steps_mm):.3g}" if high < EVEN_STEPS_RATIO * low else f"{low:.3g} to {high:.3g}"
    return f"{size}, {steps} mm apart"


def _check_one_patient(found: Sequence[Series], subject: object) -> None:
    scans = [series for series in found if series.shape[0] >= MIN_SLICES]
    advice = "Choose a series by its number."
    births = {text(series.header, "PatientBirthDate") for series in scans} - {""}
    if (count := max(len({series.patient for series in scans}), len(births))) > 1:
        raise JawsegError(f"{subject} holds scans of {count} different patients. {advice}", code="series_needed")
    studies = {series.study for series in scans}
    if len(studies) > 1 and all(_ANONYMOUS.fullmatch(part.casefold()) for part in scans[0].patient):
        raise JawsegError(
            f"{subject} holds {len(studies)} anonymous studies, perhaps of different patients. {advice}",
            code="series_needed",
        )


def _best(candidates: list[Series]) -> Series:
    """Each criterion keeps the series whose score is at least that share of the best score."""
    criteria: list[tuple[Callable[[Series], float], float]] = [
        (lambda series: series.shape[0] > FEW_SLICES, 1),
        (lambda series: not _is_of(series, _ELSEWHERE), 1),
        (lambda series: text(series.header, "Modality") == "CT", 1),
        (_coverage, 0.3),
        (lambda series: not _is_of(series, _BRAIN), 1),
        (lambda series: _slice_mm(series) <= THICK_SLICE_MM, 1),
        (_coverage, 0.8),
        (lambda series: not text(series.header, "ImageType").startswith("DERIVED"), 1),
        (lambda series: text(series.header, "LossyImageCompression") != "01", 1),
        (lambda series: 1 / _slice_mm(series), 0.95),
        (lambda series: 1 / max(series.frames[0].pixel_spacing_mm), 0.95),
        (lambda series: abs(series.frames[0].normal[2]), 0.8),
    ]
    for score, share in criteria:
        scores = [score(series) for series in candidates]
        candidates = [series for series, one in zip(candidates, scores, strict=True) if one >= share * max(scores)]
    return max(candidates, key=lambda series: (text(series.header, "StudyDate"), series.shape[0]))


def _is_of(series: Series, region: re.Pattern[str]) -> bool:
    """Whether the description, or else the body part, names this region and nothing that includes the jaws."""
    for keyword in ("SeriesDescription", "BodyPartExamined"):
        words = text(series.header, keyword).upper()
        if _HEAD.search(words) or region.search(words):
            return not _HEAD.search(words)
    return False


def _coverage(series: Series) -> float:
    frame = series.frames[0]
    extents = [series.steps_mm.sum(), *np.multiply(frame.shape, frame.pixel_spacing_mm)]
    return float(np.minimum(extents, JAWS_MM).prod())


def _slice_mm(series: Series) -> float:
    return max(float(np.median(series.steps_mm)), slice_thickness_mm(series.frames[0]))


def _numbers(found: Sequence[Series]) -> str:
    return ", ".join(str(series.number) for series in found)
