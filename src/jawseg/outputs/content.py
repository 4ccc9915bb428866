"""What a writer is given."""

from dataclasses import dataclass

from jawseg.anatomy import Structures
from jawseg.errors import JawsegError
from jawseg.meshing.mesh import Mesh
from jawseg.meshing.mesher import Mesher
from jawseg.pipeline.segmentation import Segmentation
from jawseg.threads import Pool


@dataclass(frozen=True, eq=False)
class Content:
    """All that can go into the files of one folder. Surfaces are made when a writer first asks for them."""

    _mesher: Mesher
    tolerance_mm: float
    _segmentation: Segmentation | None = None

    @property
    def structures(self) -> Structures:
        return self._mesher.structures

    @property
    def pool(self) -> Pool:
        return self._mesher.pool

    @property
    def meshes(self) -> dict[str, Mesh]:
        """Those that are not empty, by name. A jaw is one solid with its teeth and canals."""
        return self._mesher.meshes(self.tolerance_mm)

    @property
    def tooth_meshes(self) -> dict[int, Mesh]:
        """By FDI number; none unless the teeth are numbered."""
        return self._mesher.tooth_meshes(self.tolerance_mm)

    @property
    def segmentation(self) -> Segmentation:
        """There is none for a label map that is meshed without its scan."""
        if self._segmentation is None:
            raise JawsegError("This output needs the scan as well as its labels.", code="needs_scan")
        return self._segmentation
