"""Grey values on one scale for every scanner: air is -1, soft tissue 0, and bone about 1.

Air and soft tissue lie in even patches some millimetres wide, and bone does not. So the levels are read from a sample
of patches, each made of cells that average the noise away. Every threshold is a ratio of two contrasts, so that no
offset or positive gain changes a result.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jawseg.errors import NoJawError
from jawseg.resample import resample
from jawseg.volume import Grid, Volume

AIR = -1.0
#: Brighter than enamel. Metal is clipped to this.
METAL = 4.0

#: A patch is this many cells along each axis.
_CELL_MM, _CELLS = 1.5, 3
#: At most this many patches are read, and this many voxels along a cell's edge.
_PATCHES, _CELL_VOXELS = 4000, 3
#: A level settles within this many rounds.
_ROUNDS = 5
#: This share of a scan may be darker than its air: streaks, and the rim of the padding.
_STRAY_SHARE = 0.01
#: How far noise reaches, in standard deviations.
_NOISE_REACH = 2.5
#: The cells of an even patch vary by less than this share of its contrast to air, plus this many times the noise.
_EVEN, _NOISE_ALLOWED = 0.06, 1.5
#: The patches of one material lie within this share of its contrast to air.
_ALIKE = 0.15
#: A contrast is clear if it is this share of the next one. That of foam, lung or fat is not.
_CLEAR = 0.25
#: At most this share of a field is metal, and seldom more of what is bright in it.
_MOST_METAL = 0.1
#: What has this many times the contrast of the bone around it is metal.
_METAL_TO_BONE = 4.0
#: Soft tissue's contrast to air is seldom more than this share of bone's. Even patches that have more may be bone.
_USUAL_SOFT_TO_BONE = 0.6
#: The share of all that is not air which soft tissue fills evenly: at the least in a small field, and in any other.
_LEAST_SHARE, _PLAIN_SHARE = 0.02, 0.22
#: The share that it must fill to show that the two even materials below it are padding and air.
_THIRD_SHARE = 0.4
#: Padding fills more than this share of some patch.
_FLAT_SHARE = 0.6
#: Voxels that come this near to the padding, as a share of their range, fade into it.
_FADING = 0.1
#: A field of view of more than this cannot lie wholly within a head.
_SURELY_HAS_AIR_ML = 200.0
#: The normalised value of a jaw's dense parts, which sets the scale where air or soft tissue is missing.
_USUAL_BONE = 1.2
#: Where they would be brighter than this, the darkest parts are haze and not air.
_BRIGHTEST_BONE = 2.4


@dataclass(frozen=True)
class GreyScale:
    """A scan's own grey values for air and for soft tissue."""

    air: float
    soft: float

    def normalise(self, values: np.ndarray) -> np.ndarray:
        out = np.subtract(values, self.soft, dtype=np.float32)
        out *= np.float32(1 / (self.soft - self.air))
        return np.clip(out, AIR, METAL, out=out)


@dataclass(frozen=True, eq=False)
class Image:
    """A scan as models see it."""

    volume: Volume
    scale: GreyScale

    @classmethod
    def of(cls, volume: Volume) -> Image:
        return cls(volume, measure_grey_scale(volume))

    def on(self, grid: Grid) -> np.ndarray:
        """Normalised values on `grid`, with air outside the scan."""
        return self.scale.normalise(resample(self.volume, grid, fill=self.scale.air).array)


def measure_grey_scale(volume: Volume) -> GreyScale:
    """Find air and soft tissue from the scan alone. Where it lacks one of them, bone sets the scale.

    Raises:
        NoJawError: The scan is blank.
    """
    sample = _Sample.of(volume.upright())
    darkest = sample.darkest()
    plateau = _plateau_above(sample, darkest)
    if plateau and plateau.is_soft_tissue(in_large_field=sample.surely_has_air):
        soft = plateau.level
        # Three even materials below bone: the darkest is padding that noise or compression has roughened.
        third = _plateau_above(sample, soft)
        if third and third.has_bone_above and third.share > _THIRD_SHARE:
            darkest, soft = soft, third.level
        unit = soft - darkest
        bone = sample.unless_metal(sample.bone_above(soft, _CLEAR * unit) - soft, soft, _CLEAR * unit)
        unit = max(unit, bone / _BRIGHTEST_BONE) if unit > _CLEAR * bone else bone / _USUAL_BONE
        return GreyScale(air=soft - unit, soft=soft)

    # Bone lies in one material only, and little is darker than that.
    ground = sample.ground(darkest)
    contrast = sample.bone_above(ground) - ground
    if contrast <= 0:
        raise NoJawError("No jaw was found: nearly every voxel of the scan has the same value.")
    if sample.surely_has_air and ground - darkest < _FADING * contrast:
        return GreyScale(air=ground, soft=ground + contrast / (_USUAL_BONE - AIR))
    contrast = sample.unless_metal(contrast, ground, 2 * (ground - darkest))
    return GreyScale(air=ground - contrast / _USUAL_BONE, soft=ground)


@dataclass(frozen=True, eq=False)
class _Sample:
    """Patches spread evenly over a scan, without its padding."""

    #: The mean of each cell that holds more than padding.
    cells: np.ndarray
    cells_per_patch: int
    #: The mean and the standard deviation of the cells, for each patch that is wholly measured.
    levels: np.ndarray
    spreads: np.ndarray
    #: The standard deviation of the cells where the scan is most even.
    noise: float
    #: Whether the field of view is too large to lie wholly within a head.
    surely_has_air: bool
    #: The value of padding into which the darkest voxels fade. That is air, which the scanner clipped.
    clipped_air: float | None

    @classmethod
    def of(cls, volume: Volume) -> Self:
        voxels = _patches(volume)
        padding = _padding(volume.array, voxels)
        measured = ~np.isin(voxels, padding)
        if not measured[:, :, 0].all(axis=1).any():
            measured[:] = True
        counts = measured.sum(axis=2)
        cells = np.sum(voxels, axis=2, where=measured, dtype=np.float64) / np.maximum(counts, 1)
        whole = cells[counts.all(axis=1)]
        spreads = whole.std(axis=1)
        low, high = np.quantile(voxels[:, :, 0][measured[:, :, 0]], [_STRAY_SHARE, 1 - _STRAY_SHARE])
        clipped = max((value for value in padding if 0 <= low - value < _FADING * (high - low)), default=None)
        in_field = measured if clipped is None else measured | (voxels == clipped)
        field_ml = float(in_field.mean()) * volume.array.size * volume.grid.voxel_ml
        return cls(
            cells=cells[counts > 0],
            cells_per_patch=cells.shape[1],
            levels=whole.mean(axis=1),
            spreads=spreads,
            noise=float(np.quantile(spreads, 0.1)),
            surely_has_air=field_ml > _SURELY_HAS_AIR_ML,
            clipped_air=clipped,
        )

    def darkest(self) -> float:
        """The level of the darkest material. Patches give it free of noise, and cells where it fills no patch."""
        of_patches = float(np.quantile(self.levels, _STRAY_SHARE))
        of_cells = float(np.quantile(self.cells, _STRAY_SHARE)) + _NOISE_REACH * self.noise
        fills_a_patch = np.median(self.spreads[self.levels <= of_patches]) <= _NOISE_REACH * self.noise
        if self.clipped_air is not None and not (fills_a_patch and of_patches <= of_cells):
            return self.clipped_air
        return min(of_patches, of_cells)

    def ground(self, darkest: float) -> float:
        """The level of the even material at the dark end."""
        dark = self.levels < darkest + _CLEAR * (self.bone_above(darkest) - darkest)
        even = dark & (self.spreads <= _NOISE_REACH * self.noise)
        return float(np.median(self.levels[even])) if even.mean() > 2 * _STRAY_SHARE else darkest

    def brighter_than(self, level: float) -> np.ndarray:
        """The cells that noise cannot have lifted from `level`, or else the brightest."""
        return self.cells[self.cells >= min(level + 2 * _NOISE_REACH * self.noise, self.cells.max())]

    def bone_above(self, level: float, least_contrast: float = 0.0) -> float:
        """Dense bone: the upper quartile of the cells that lie nearer to bone than to `level`. It ignores metal."""
        brighter = self.brighter_than(level + least_contrast)
        bone = np.quantile(brighter, 1 - _MOST_METAL)
        for _ in range(_ROUNDS):
            nearer = brighter[brighter >= min((level + bone) / 2, bone)]
            bone = np.median(nearer)
        return float(np.quantile(nearer, 0.75))

    def unless_metal(self, contrast: float, soft: float, least_contrast: float) -> float:
        """The `contrast` of bone to `soft`; or that of the bone around it, if it is a bridge's or an implant's."""
        around = float(np.quantile(self.cells, 1 - _MOST_METAL)) - soft
        is_bone = around > max(least_contrast, 2 * _NOISE_REACH * self.noise)
        return around if is_bone and contrast > _METAL_TO_BONE * around else contrast


@dataclass(frozen=True)
class _Plateau:
    """An even material."""

    level: float
    #: The share of all that is brighter than air which it fills evenly.
    share: float
    #: The same without an allowance for noise, for which dry bone's own texture can pass.
    sure_share: float
    has_bone_above: bool

    def is_soft_tissue(self, *, in_large_field: bool) -> bool:
        if not self.has_bone_above:
            return self.sure_share > _PLAIN_SHARE
        return self.share > (_PLAIN_SHARE if in_large_field else _LEAST_SHARE)


def _plateau_above(sample: _Sample, air: float) -> _Plateau | None:
    """The darkest even material that is common and clearly brighter than `air`."""
    matter = sample.brighter_than(air)
    least_contrast = max(_CLEAR * (np.quantile(matter, 1 - _MOST_METAL) - air), _NOISE_REACH * sample.noise)
    contrasts = sample.levels - air
    is_even = sample.spreads < _EVEN * contrasts + _NOISE_ALLOWED * sample.noise
    even = np.sort(contrasts[is_even & (contrasts > least_contrast)])
    if not even.size:
        return None
    alike = np.searchsorted(even, even * (1 + _ALIKE)) - np.searchsorted(even, even * (1 - _ALIKE))
    # The first clear peak, not the highest: a small field can hold more dentine than soft tissue.
    soft = float(even[np.argmax(alike >= alike.max() / 3)])
    for _ in range(_ROUNDS):
        soft = float(np.quantile(even[np.abs(even - soft) <= _ALIKE * soft], 0.5, method="lower"))

    is_alike = np.abs(contrasts - soft) <= _ALIKE * soft
    matter_patches = np.count_nonzero(sample.cells > air + least_contrast) / sample.cells_per_patch
    return _Plateau(
        level=air + soft,
        share=np.count_nonzero(is_alike & is_even) / matter_patches,
        sure_share=np.count_nonzero(is_alike & (sample.spreads < _EVEN * contrasts)) / matter_patches,
        has_bone_above=soft < _USUAL_SOFT_TO_BONE * (sample.bone_above(air + soft, _CLEAR * soft) - air),
    )


def _patches(volume: Volume) -> np.ndarray:
    """The voxels of a lattice of patches, indexed by patch, cell and voxel."""
    shape = np.array(volume.array.shape)
    cells = np.minimum(_CELLS, shape)
    widths = np.clip(np.rint(_CELL_MM / volume.spacing_mm), 1, shape // cells).astype(int)
    room = shape - cells * widths + 1
    step_mm = (np.prod(room * volume.spacing_mm) / _PATCHES) ** (1 / 3)
    counts = np.clip(room * volume.spacing_mm / step_mm, 1, room).astype(int)
    indices = []
    for length, count, cell_count, width in zip(room, counts, cells, widths, strict=True):
        starts = ((np.arange(count) + 0.5) * length / count).astype(int)
        within = np.linspace(0, width - 1, min(width, _CELL_VOXELS)).astype(int)
        indices.append(starts[:, None, None] + width * np.arange(cell_count)[:, None] + within)
    voxels = volume.array[np.ix_(*(index.ravel() for index in indices))]
    voxels = voxels.reshape([n for index in indices for n in index.shape]).transpose(0, 3, 6, 1, 4, 7, 2, 5, 8)
    return voxels.reshape(counts.prod(), cells.prod(), -1)


def _padding(array: np.ndarray, patches: np.ndarray) -> list[float]:
    """Whatever its value, padding reaches a corner of the volume and is flat, as no measurement is."""
    corners = np.unique(array[np.ix_([0, -1], [0, -1], [0, -1])])
    return [float(value) for value in corners if (patches == value).mean(axis=(1, 2)).max() > _FLAT_SHARE]
