import numpy as np
import pytest

from jawseg.anatomy import JAWS, structures_of
from jawseg.errors import NoJawError
from jawseg.models.stage import Probabilities
from jawseg.pipeline.locating import keep_head, locate, require_jaw
from jawseg.volume import Grid

MAXILLA, MANDIBLE, UPPER, LOWER = range(4)


def nothing(shape=(30, 30, 60), spacing_mm=1.0):
    return Probabilities(np.zeros((4, *shape), np.uint8), Grid.upright(shape, spacing_mm))


def test_the_head_is_kept_and_what_is_far_or_faint_is_not():
    rough = nothing((100, 12, 30), 5.0)
    rough.array[MANDIBLE, 60:63, 2:6, 2:8] = rough.array[MANDIBLE, 66:68, 2:4, 18:20] = 240
    rough.array[MANDIBLE, 63, 2:6, 2:8] = 40
    rough.array[MAXILLA, 92:95, 2:6, 2:8] = 240
    expected = rough.array.copy()
    rough.array[MANDIBLE, 90:92, 8:10, 2:4] = rough.array[MAXILLA, 2:6, 2:6, 2:8] = 240
    rough.array[MANDIBLE, 55:57, 2:6, 2:8] = 90
    rough.array[UPPER, 91, 3, 3] = 10
    given = rough.array.copy()
    np.testing.assert_array_equal(keep_head(rough, JAWS).array, expected)
    np.testing.assert_array_equal(rough.array, given)


def test_a_collarbone_taken_for_mandible_goes_and_a_loose_chin_stays():
    rough = nothing((50, 40, 40), 2.5)
    rough.array[MANDIBLE, 30:45, 15:30, 5:12] = rough.array[MANDIBLE, 22:28, 3:7, 15:22] = 250
    expected = rough.array.copy()
    rough.array[MANDIBLE, 2:7, 15:20, 10:20] = 250
    np.testing.assert_array_equal(keep_head(rough, JAWS).array, expected)


def test_a_speck_of_jaw_high_above_a_maxilla_does_not_erase_it():
    rough = nothing((30, 20, 20), 2.5)
    rough.array[MAXILLA, 2:8, 2:18, 2:18] = rough.array[MANDIBLE, 27:29, 2:4, 2:4] = 250
    assert keep_head(rough, JAWS).array[MAXILLA].any()


def test_a_skull_alone_is_no_jaw_unless_the_compass_saw_one_or_the_model_knows_nothing_else():
    rough = nothing()
    rough.array[MAXILLA] = 255
    rough.array[MANDIBLE, :8, :8, :8] = 255
    with pytest.raises(NoJawError, match="no mandible or upper teeth or lower teeth"):
        require_jaw(rough, JAWS, shows_jaw=False)
    require_jaw(rough, JAWS, shows_jaw=True)
    require_jaw(rough, structures_of({"maxilla": 1}), shows_jaw=False)
    rough.array[LOWER, 8:16, :8, :8] = 255
    require_jaw(rough, JAWS, shows_jaw=False)


def test_the_compass_alone_is_not_enough():
    with pytest.raises(NoJawError, match="the model finds no"):
        require_jaw(nothing(), JAWS, shows_jaw=True)


def test_without_the_compass_a_locator_must_be_sure():
    rough = nothing()
    rough.array[MANDIBLE, :20, :20, :20] = 200

    def stage(image, prior, runtime):
        return rough

    stage.kind = "locator"
    assert locate(stage, None, JAWS, None, shows_jaw=True).array.any()
    with pytest.raises(NoJawError):
        locate(stage, None, JAWS, None, shows_jaw=False)
