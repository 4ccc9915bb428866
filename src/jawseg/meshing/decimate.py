"""Decimation with a proven bound on the distance between the two surfaces.

A vertex is removed by merging it into a neighbour. Seen along the vertex's normal, the old and the new triangles
cover the same polygon once each, which pairs every old point with a new one; the pairs furthest apart are at the
vertex or where an old edge crosses a new one (Cohen, Manocha and Olano, "Simplifying polygonal models using
successive mappings", 1997). Each triangle carries the sum of these distances so far, and a merge that would take
it past the tolerance is not made. So the bound holds for every point, in both directions. No merge changes the
topology: pieces, holes and walls all remain.

Half-edge `3 * face + n` runs from that face's vertex `n` to its next one.
"""

import numpy as np

from jawseg.kernels import kernel
from jawseg.meshing.mesh import Mesh

#: What one merge may cost in each pass, in tolerances. Cheap merges go first; at last any within the bound.
_PASSES = np.concatenate([np.geomspace(0.05, 1, 9), np.full(3, 100)])
#: The most neighbours that a merge may leave a vertex with.
_MOST_NEIGHBOURS = 16
#: Twice a new triangle's projected area over its longest side squared is at least this, or no worse than before.
_LEAST_SHAPE = 0.1
#: Among merges that move the surface equally, the shorter edge wins.
_LENGTH_COST = 0.004

_kernel = kernel(error_model="numpy")
_inline = kernel(inline="always")


def decimate(mesh: Mesh, tolerance_mm: float) -> Mesh:
    """Fewer triangles, with `deviation_mm` at most `tolerance_mm`. The vertices are some of the given ones."""
    if mesh.is_empty or tolerance_mm <= mesh.deviation_mm:
        return mesh
    origin, allowed_mm = mesh.faces.ravel().copy(), tolerance_mm - mesh.deviation_mm
    errors = np.zeros(len(mesh.faces))
    twin, leaving = _link(origin, len(mesh.vertices))
    _thin(mesh.vertices, origin, twin, leaving, errors, _PASSES * allowed_mm, allowed_mm)
    kept_faces, kept_vertices = origin[::3] >= 0, leaving >= 0
    faces = (np.cumsum(kept_vertices, dtype=np.int32) - 1)[origin.reshape(-1, 3)[kept_faces]]
    return Mesh(mesh.vertices[kept_vertices], faces, mesh.deviation_mm + float(errors[kept_faces].max()))


@_inline
def _next(edge: int) -> int:
    return edge - 2 if edge % 3 == 2 else edge + 1


@_inline
def _previous(edge: int) -> int:
    return edge + 2 if edge % 3 == 0 else edge - 1


@_kernel
def _link(origin: np.ndarray, n_vertices: int) -> tuple[np.ndarray, np.ndarray]:
    """Each half-edge's twin, and one half-edge that leaves each vertex."""
    leaving, sibling = np.full(n_vertices, -1, np.int32), np.empty_like(origin)
    for edge in range(len(origin)):
        sibling[edge], leaving[origin[edge]] = leaving[origin[edge]], edge
    twin = np.full(len(origin), -1, np.int32)
    for edge in range(len(origin)):
        if twin[edge] < 0:
            other = leaving[origin[_next(edge)]]
            while other >= 0 and origin[_next(other)] != origin[edge]:
                other = sibling[other]
            if other < 0:
                raise ValueError("Expected a closed surface.")
            twin[edge], twin[other] = other, edge
    return twin, leaving


@_kernel
def _thin(
    points: np.ndarray,
    origin: np.ndarray,
    twin: np.ndarray,
    leaving: np.ndarray,
    errors: np.ndarray,
    passes: np.ndarray,
    tolerance: float,
) -> None:
    """Merges in place. A removed vertex has `leaving` -1, and a removed face `origin` -1."""
    degree = np.zeros(len(points), np.int32)
    for vertex in origin:
        degree[vertex] += 1
    costs = np.zeros(len(points), np.float32)  # 0 until known, and again once the vertex's triangles change.
    changed_in = np.full(len(points), -1, np.int8)
    size = _MOST_NEIGHBOURS
    spokes, ring = np.empty(size, np.int32), np.empty(2 * size, np.int32)
    flat, old, new, best_new = np.empty((2 * size, 3)), np.empty(2 * size), np.empty(size), np.empty(size)
    for number in range(len(passes)):
        for vertex in range(len(points)):
            count = degree[vertex]
            # A vertex next to a merge waits for the next pass, so that errors do not pile up in one place.
            if costs[vertex] > passes[number] or changed_in[vertex] == number or count > size:
                continue
            edge = leaving[vertex]
            for n in range(count):  # The lists go round twice, so that they can be read from any start.
                spokes[n] = edge
                ring[n] = ring[n + count] = origin[_next(edge)]
                old[n] = old[n + count] = errors[edge // 3]
                edge = twin[_previous(edge)]
            least_shape = _flatten(points, vertex, ring, count, flat)
            best, best_cost = -1, np.inf
            for n in range(count if least_shape > 0 else 0):
                cost = _LENGTH_COST * np.sqrt(flat[n, 0] ** 2 + flat[n, 1] ** 2)
                if cost >= best_cost or degree[ring[n]] + count - 4 > size:
                    continue
                cost += _displacement(flat, old, n, count, least_shape, tolerance, new)
                if cost < best_cost and _keeps_topology(origin, twin, leaving, degree, ring, n, count):
                    best, best_cost = n, cost
                    new, best_new = best_new, new
            costs[vertex] = best_cost
            if best_cost <= passes[number]:
                for n in range(1, count - 1):
                    edge = spokes[best + n if best + n < count else best + n - count]
                    origin[edge], errors[edge // 3] = ring[best], best_new[n]
                _remove_faces(origin, twin, leaving, spokes[best])
                degree[ring[best]] += count - 4
                degree[ring[best + 1]] -= 1
                degree[ring[best + count - 1]] -= 1
                leaving[vertex], costs[vertex] = -1, np.inf
                for n in range(count):
                    costs[ring[n]], changed_in[ring[n]] = 0, number


@_inline
def _flatten(points: np.ndarray, vertex: int, ring: np.ndarray, count: int, flat: np.ndarray) -> float:
    """Puts the ring in `flat`, with the vertex at the origin and z along its normal.

    Gives the shape that new triangles must have, which is not positive if the old ones overlap in this view.
    """
    for n in range(count + 1):
        for axis in range(3):
            flat[n, axis] = np.float64(points[ring[n], axis]) - points[vertex, axis]
    x = y = z = 0.0
    for n in range(count):
        x += flat[n, 1] * flat[n + 1, 2] - flat[n, 2] * flat[n + 1, 1]
        y += flat[n, 2] * flat[n + 1, 0] - flat[n, 0] * flat[n + 1, 2]
        z += flat[n, 0] * flat[n + 1, 1] - flat[n, 1] * flat[n + 1, 0]
    scale = 1 / np.sqrt(x * x + y * y + z * z + 1e-60)
    x, y, z = x * scale, y * scale, z * scale
    sign = 1.0 if z >= 0 else -1.0  # Duff et al., "Building an orthonormal basis, revisited", 2017.
    k = -1 / (sign + z)
    for n in range(count):
        a, b, c = flat[n, 0], flat[n, 1], flat[n, 2]
        flat[n, 0] = flat[n + count, 0] = a * (1 + sign * x * x * k) + b * sign * x * y * k - c * sign * x
        flat[n, 1] = flat[n + count, 1] = a * x * y * k + b * (sign + y * y * k) - c * y
        flat[n, 2] = flat[n + count, 2] = a * x + b * y + c * z
    least = _LEAST_SHAPE
    for n in range(count):
        area, longest = _shape(flat, n, n + 1, 0.0, 0.0, 0.0)
        if area < least * longest:
            least = area / longest
    return least


@_inline
def _shape(flat: np.ndarray, i: int, j: int, x: float, y: float, z: float) -> tuple[float, float]:
    """Twice the projected area, and the longest side squared, of the triangle from a point to two of the ring."""
    ax, ay, az = flat[i, 0] - x, flat[i, 1] - y, flat[i, 2] - z
    bx, by, bz = flat[j, 0] - x, flat[j, 1] - y, flat[j, 2] - z
    sides = ax * ax + ay * ay + az * az, bx * bx + by * by + bz * bz, (ax - bx) ** 2 + (ay - by) ** 2 + (az - bz) ** 2
    return ax * by - ay * bx, max(sides[0], sides[1], sides[2])


@_inline
def _displacement(
    flat: np.ndarray, old: np.ndarray, to: int, count: int, least_shape: float, tolerance: float, new: np.ndarray
) -> float:
    """How far merging into ring vertex `to` moves the surface, or infinity if that is not allowed.

    New triangle `n` joins it to ring vertices `to + n` and `to + n + 1`; its error is put in `new[n]`.
    """
    x, y, z = flat[to, 0], flat[to, 1], flat[to, 2]
    under, n_under, under_area = 0, 0, 0.0  # The new triangle that covers the origin.
    for i in range(to + 1, to + count - 1):
        area, longest = _shape(flat, i, i + 1, x, y, z)
        if area <= least_shape * longest:
            return np.inf
        if (x * flat[i, 1] >= y * flat[i, 0]) != (x * flat[i + 1, 1] >= y * flat[i + 1, 0]):
            under, n_under, under_area = i, n_under + 1, area
        new[i - to] = 0.0
    if n_under != 1:
        return np.inf
    ax, ay, az = flat[under, 0], flat[under, 1], flat[under, 2]
    bx, by, bz = flat[under + 1, 0], flat[under + 1, 1], flat[under + 1, 2]
    at_origin = abs(z * (ax * by - ay * bx) + az * (bx * y - by * x) + bz * (x * ay - y * ax)) / under_area
    furthest = at_origin
    new[under - to] = max(old[to], old[to + count - 1]) + at_origin
    # Follow each old edge from the origin to the ring, through the new triangles that it crosses.
    for i in range(to + 1, to + count):
        before, apart, triangle = max(old[i - 1], old[i]), at_origin, under
        ex, ey, ez = flat[i, 0], flat[i, 1], flat[i, 2]
        while triangle != i and triangle != i - 1:
            j = triangle + 1 if i > under else triangle
            dx, dy, dz = flat[j, 0] - x, flat[j, 1] - y, flat[j, 2] - z
            across = ex * dy - ey * dx
            crossing = abs((ez * (x * dy - y * dx) - dz * (x * ey - y * ex)) / across - z)
            if not crossing <= tolerance:
                return np.inf
            new[triangle - to] = max(new[triangle - to], before + max(apart, crossing))
            apart, furthest = crossing, max(furthest, crossing)
            triangle += 1 if i > under else -1
        new[triangle - to] = max(new[triangle - to], before + apart)
    for n in range(1, count - 1):
        if new[n] > tolerance:
            return np.inf
    return furthest


@_inline
def _keeps_topology(
    origin: np.ndarray, twin: np.ndarray, leaving: np.ndarray, degree: np.ndarray, ring: np.ndarray, to: int, count: int
) -> bool:
    """Whether none of the new edges exists already, and the piece is more than a tetrahedron."""
    edge = leaving[ring[to]]
    for _ in range(degree[ring[to]]):
        for n in range(to + 2, to + count - 1):
            if ring[n] == origin[_next(edge)]:
                return False
        edge = twin[_previous(edge)]
    return degree[ring[to]] + count > 6


@_inline
def _remove_faces(origin: np.ndarray, twin: np.ndarray, leaving: np.ndarray, edge: int) -> None:
    """Takes out the two faces on an edge, and joins the faces that were on either side of each."""
    for half in (edge, twin[edge]):
        one, other = twin[_next(half)], twin[_previous(half)]
        twin[one], twin[other] = other, one
        leaving[origin[one]], leaving[origin[other]] = one, other
        origin[half] = origin[_next(half)] = origin[_previous(half)] = -1
