"""The result of segmenting one scan, as a value: a correction makes a new one."""

import copy
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from jawseg.anatomy import Structures
from jawseg.anatomy.naming import LabelSpec
from jawseg.anatomy.teeth import number_of
from jawseg.errors import JawsegError
from jawseg.meshing.mesh import Mesh
from jawseg.meshing.mesher import Made, Mesher, still_valid
from jawseg.meshing.tolerance import DEFAULT_TOLERANCE_MM, check_tolerance
from jawseg.outputs.content import Content
from jawseg.outputs.edits import read_edit, read_teeth_edit
from jawseg.outputs.folder import result_folder
from jawseg.outputs.formats import MESH_OUTPUTS, OUTPUTS
from jawseg.outputs.history import History
from jawseg.outputs.saving import plan_saving, possible_outputs
from jawseg.outputs.state import CORRECTED_FILE, MODEL_FILE, pack, unpack
from jawseg.outputs.summary import Summary, file_sha256, mesh_entries, summarise
from jawseg.pipeline.canals import Canal, Canals
from jawseg.pipeline.correcting import Edit, correct, merged
from jawseg.pipeline.segmentation import Finding, Segmentation
from jawseg.pipeline.teeth import Teeth
from jawseg.progress import Progress, Steps
from jawseg.scans.scan import Scan
from jawseg.threads import Pool
from jawseg.volume import Volume


class Result:
    """Labels, teeth, canals, surfaces and findings of one scan. `segment` and `load_result` give one.

    It never changes: its arrays are read-only, and `with_labels` gives a corrected one.

    Args:
        segmentation: What the pipeline found.
        threads: The most cores to use for surfaces and corrections. By default all.
        history: Of a result that was loaded or corrected.
        made: Meshes of it that exist already.
    """

    def __init__(
        self,
        segmentation: Segmentation,
        *,
        threads: int | None = None,
        history: History | None = None,
        made: Made | None = None,
    ) -> None:
        self.segmentation = segmentation
        self._pool, self._history, self._made = Pool(threads), history or History(), made or {}
        for labels in (self.labels, *([] if self.teeth is None else [self.teeth.labels])):
            labels.array.flags.writeable = False

    def __repr__(self) -> str:
        volumes = ", ".join(f"{name} {volume_ml:.1f} ml" for name, volume_ml in list(self.volumes_ml.items())[:6])
        more = ", ..." if len(self.structures) > 6 else ""
        state = "corrected; " if self.corrected else ""
        return f"<Result: {state}{volumes}{more}; teeth: {len(self.teeth or ())}, findings: {len(self.findings)}>"

    @property
    def scan(self) -> Scan:
        """The scan as it was read."""
        return self.segmentation.scan

    @property
    def labels(self) -> Volume:
        """uint8, on the scan's grid. The array is read-only: edit a copy, and give that to `with_labels`."""
        return self.segmentation.labels

    @property
    def structures(self) -> Structures:
        """What the values of `labels` mean."""
        return self.segmentation.structures

    @property
    def teeth(self) -> Teeth | None:
        """Each tooth by its FDI number, and their map as `.labels`. None if the model draws no teeth."""
        return self.segmentation.teeth

    @property
    def canals(self) -> Canals | None:
        """The centre line of each canal that is drawn, by side. None if there is no label for them."""
        return self.segmentation.canals

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Reasons to look at this result twice."""
        return self.segmentation.findings

    @property
    def volumes_ml(self) -> dict[str, float]:
        """The volume of each label's voxels. A jaw's is without its teeth and canals."""
        return dict(self.segmentation.volumes_ml)

    @property
    def corrected(self) -> bool:
        """Whether a person has changed the labels, the tooth numbers or the canals."""
        return self.segmentation.corrected

    def mesh(self, name: str | int, *, tolerance_mm: float = DEFAULT_TOLERANCE_MM) -> Mesh:
        """A copy of one surface. A jaw is one solid with its teeth and canals.

        Args:
            name: A label's name; or a tooth, as 36 or "tooth_36".
            tolerance_mm: How far decimation may move it, up to 5. With 0 it keeps every triangle.
        """
        mesher, number = self._mesher(self._pool), number_of(str(name))
        if number is None or self.structures.named(str(name)):
            return _copied(mesher.mesh(str(name), tolerance_mm))
        return _copied(mesher.tooth_meshes(tolerance_mm).get(number, Mesh.empty()))

    def meshes(self, *, tolerance_mm: float = DEFAULT_TOLERANCE_MM) -> dict[str, Mesh]:
        """A copy of the surface of each label that is not empty, by name. They are made in parallel.

        Args:
            tolerance_mm: As in `mesh`.
        """
        return {name: _copied(mesh) for name, mesh in self.content(tolerance_mm).meshes.items()}

    def content(self, tolerance_mm: float = DEFAULT_TOLERANCE_MM) -> Content:
        """What the writers of outputs are given.

        Args:
            tolerance_mm: As in `mesh`.
        """
        return Content(self._mesher(self._pool), tolerance_mm, self.segmentation)

    def with_labels(self, labels: Any, *, names: LabelSpec | None = None) -> Result:
        """The result with corrected labels, and with the teeth, canals, findings and surfaces that follow from them.

        Args:
            labels: An array like `labels.array`, a `Volume`, a SimpleITK or nibabel image, or the path of any label
                file, also of an edited teeth.nii.gz or canals.mrk.json.
            names: What new values mean, as in `{"plate": 6}`. By default they are called `label_6` and so on.

        Example:
            `result.with_labels("corrected.nii.gz").save("out")`
        """
        checksums = checksums_of([labels])
        if checksums and checksums <= self._history.latest and names is None:
            return self
        return self._corrected([read_edit(labels, self.segmentation, names)], checksums)

    def with_teeth(self, numbers: Any) -> Result:
        """The result with corrected tooth numbers. The rows of teeth follow them.

        Args:
            numbers: A map of FDI numbers like `teeth.labels`, in any of the forms that `with_labels` takes.
        """
        checksums = checksums_of([numbers])
        return self._corrected([read_teeth_edit(numbers, self.segmentation)], checksums)

    def with_canals(self, canals: Mapping[str, Canal]) -> Result:
        """The result with corrected centre lines. The canal's label follows them.

        Args:
            canals: The canal of each side that has one, as in `canals`.
        """
        return self._corrected([Edit(source="The canals", canals=Canals(canals))], frozenset())

    def uncorrected(self) -> Result:
        """The model's own result. Saving it over the corrected one takes `set_aside=True`."""
        if not self.corrected:
            return self
        if self._history.original is None:
            message = "The model's own labels are no longer in this result's folder. Segment the scan again."
            raise JawsegError(message, code="original_lost")
        own = unpack(self._history.original, self.scan, self.segmentation.grey_levels, self._pool)
        return Result(copy.replace(own, timings_s=self.segmentation.timings_s), threads=self._pool.threads)

    def save(
        self,
        folder: str | os.PathLike[str],
        outputs: str | Iterable[str] | None = None,
        *,
        tolerance_mm: float | None = None,
        replace: bool = False,
        set_aside: bool = False,
        progress: Progress | None = None,
    ) -> list[Path]:
        """Writes `outputs` and report.json, all or nothing, and gives their paths.

        If the folder holds the result that this one is a correction of, every file in it is renewed.

        Args:
            folder: Where to write. It is made if need be.
            outputs: Names such as "labels,stl". By default labels, stl and report, or those of the folder renewed.
            tolerance_mm: As in `mesh`. By default 0.2, or that of the folder renewed.
            replace: Whether to remove the result of another scan, if nobody has corrected it.
            set_aside: Whether a person's work that is in the way moves to the subfolder `earlier`. Otherwise it is
                refused: a correction that this result lacks, an edited file, or a file that jawseg did not write.
            progress: Called often with a task, the share done and the output's name. It may raise `Cancelled`.
        """
        wanted = None if outputs is None else possible_outputs(self.scan, outputs)
        with result_folder(folder) as out:
            summary = dict(self._summary)
            if tolerance_mm is None:
                is_known = out.summary.get("result_sha256") in {summary["result_sha256"], *self._history.ancestors}
                tolerance_mm = out.summary["tolerance_mm"] if is_known else DEFAULT_TOLERANCE_MM
            check_tolerance(tolerance_mm)
            plan = plan_saving(
                out,
                self.segmentation,
                summary["result_sha256"],
                self._history,
                outputs=wanted,
                tolerance_mm=tolerance_mm,
                replace=replace,
                set_aside=set_aside,
            )
            steps = Steps(progress, "Writing", dict.fromkeys((*plan.written, "state"), 1))
            content = Content(self._mesher(Pool(self._pool.threads, steps.watch)), tolerance_mm, self.segmentation)
            for output in plan.written:
                with steps.step(output):
                    OUTPUTS[output].write(content, out.staging)
            with steps.step("state"):
                state = self._state()
            is_meshed = bool(set(plan.written) & set(MESH_OUTPUTS))
            summary |= {
                "meshes": mesh_entries(content) if is_meshed else out.summary["meshes"] if plan.is_same else {},
                "meshed_from": None,
                "outputs": plan.outputs,
                "tolerance_mm": tolerance_mm,
                "timings_s": {**self.segmentation.timings_s, "writing": round(sum(steps.timings_s.values()), 3)},
            }
            steps.finish()
            return out.commit(summary, outdated=plan.outdated, aside=plan.aside, state=state)

    def _corrected(self, edits: Sequence[Edit], checksums: frozenset[str], pool: Pool | None = None) -> Result:
        """The one path of every correction. `checksums` are those of the files that the edits were read from."""
        before, history = self.segmentation, self._history
        after = correct(before, merged(edits, before), pool or self._pool)
        history = copy.replace(history, absorbed=history.absorbed | checksums, latest=checksums)
        if after is not before:
            original = history.original if before.corrected else self._packed
            ancestors = history.ancestors | {self._summary["result_sha256"]}
            history = copy.replace(history, original=original, ancestors=ancestors)
        return Result(after, threads=self._pool.threads, history=history, made=still_valid(self._made, before, after))

    def _mesher(self, pool: Pool) -> Mesher:
        return Mesher.of(self.segmentation, pool, self._made)

    def _state(self) -> dict[str, bytes]:
        if not self.corrected:
            return {MODEL_FILE: self._packed}
        original = self._history.original
        return {CORRECTED_FILE: self._packed} | ({} if original is None else {MODEL_FILE: original})

    @cached_property
    def _packed(self) -> bytes:
        return pack(self.segmentation, self._pool)

    @cached_property
    def _summary(self) -> Summary:
        return summarise(self.segmentation)


def checksums_of(sources: Iterable[Any]) -> frozenset[str]:
    """Of those that are files. Take them before reading, so that a later change does not count as taken in."""
    paths = [Path(source) for source in sources if isinstance(source, str | os.PathLike)]
    return frozenset(file_sha256(path) for path in paths if path.is_file())


def _copied(mesh: Mesh) -> Mesh:
    return Mesh(mesh.vertices.copy(), mesh.faces.copy(), mesh.deviation_mm)
