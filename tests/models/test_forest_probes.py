import numpy as np
import pytest

from jawseg.models.forest import forest
from jawseg.models.forest.features import GREY, Features
from jawseg.models.forest.trees import Trees
from jawseg.models.grey import GreyScale, Image
from jawseg.models.runtime import Runtime
from jawseg.volume import Grid, Volume

#: One node, which calls a bright voxel bone.
STUMP = Trees(
    Features(3, np.uint8([GREY]), np.uint8([[[[1] * 3] * 2, [[0] * 3] * 2]])),
    roots=np.int32([0]),
    feature=np.int32([0, -1, -1]),
    threshold=np.uint8([75, 0, 0]),
    link=np.int32([1, 0, 0]),
    leaves=np.uint8([[0], [0], [255]]),
)


@pytest.mark.parametrize("spacing_mm", [0.3, 0.4, 0.6])
def test_probing_gives_the_same_surface_from_far_fewer_voxels(spacing_mm, monkeypatch):
    grid = Grid.upright((50, 61, 57), spacing_mm)
    z, y, x = np.indices(grid.shape)
    bone = (z + 0.3 * y - 0.2 * x < 17) | (x > 40)
    image, asked = Image(Volume(np.float32(bone), grid.affine), GreyScale(-1, 0)), []
    predict = Trees.predict
    monkeypatch.setattr(Trees, "predict", lambda trees, tile: asked.append(len(tile.starts)) or predict(trees, tile))
    found = forest.Forest.of(forest.ForestSettings(spacing_mm, 3, 0), STUMP)(image, None, Runtime())
    assert np.mean((found.array[0] > 127) != bone) < 0.001 and sum(asked) < 0.3 * bone.size
