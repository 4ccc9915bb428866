"""The U-Net's recipe, with its long steps left out."""

import pytest
import unet

TRAINING = [
    "anatomy/bodyparts3d-3.nii.gz",
    "anatomy/dentitions/patient-01.nii.gz",
    "anatomy/mandibles/one.nii.gz",
    "openkbp/dataset.json",
    "openkbp/imagesTr/one_0000.nii.gz",
    "openkbp/labelsTr/one.nii.gz",
    "scans/vtk-fullhead.nii.gz",
]
VALIDATION = [
    *(f"anatomy/dentitions/patient-{patient}.nii.gz" for patient in ("07", "15", "25")),
    "dicom/ge-tilt/1.dcm",
    "openkbp/imagesTs/two_0000.nii.gz",
    "openkbp/labelsTs/two.nii.gz",
    "validation/cbct/dicom/1.dcm",
    "validation/dental/scan.nii.gz",
    "validation/pddca/ct.nii.gz",
]


@pytest.fixture
def steps(tmp_path, monkeypatch):
    """The name and arguments of each step that is run."""
    for name in TRAINING + VALIDATION:
        (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "data" / name).write_text(name)
    calls = []
    for module in (unet.anatomy, unet.dentitions, unet.real_heads, unet.openkbp, unet.credit):
        monkeypatch.setattr(module, "main", lambda *arguments, name=module.__name__: calls.append((name, arguments)))
    for name in ("first_weights", "fit"):
        monkeypatch.setattr(unet, name, lambda *arguments, name=name: calls.append((name, arguments)))
    return calls


def test_no_validation_case_enters_the_recipe(steps, tmp_path):
    unet.main(tmp_path / "data", tmp_path / "work")
    paths = {argument for _, arguments in steps for argument in arguments if hasattr(argument, "rglob")}
    assert tmp_path / "work" / "data" in paths and all(path.is_relative_to(tmp_path / "work") for path in paths)
    reachable = [path for path in (tmp_path / "work" / "data").rglob("*", recurse_symlinks=True) if path.is_file()]
    assert sorted(path.read_text() for path in reachable) == TRAINING


def test_the_recipe_goes_on_where_it_was_interrupted(steps, tmp_path, monkeypatch):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(unet.openkbp, "main", interrupted)
        unet.main(tmp_path / "data", tmp_path / "work")
    steps.clear()
    unet.main(tmp_path / "data", tmp_path / "work")
    assert [name for name, _ in steps] == ["openkbp", *["fit"] * len(unet.FITS), "credit"]
