"""The Z-buffer: which triangle is nearest at each pixel, and which vertices it hides."""

import numpy as np

from dfr.compiled import compiled

_FAR = np.float32(-1e30)


@compiled(fastmath=True)
def rasterise(
    points: np.ndarray, triangles: np.ndarray, height: int, width: int, cull: bool = False
) -> tuple:
    """Per pixel: the largest z, its triangle (−1 for none), and its weights of corners 1 and 2.

    With `cull`, the triangles that face away are left out.
    """
    depth = np.full((height, width), _FAR, np.float32)
    owner = np.full((height, width), -1, np.int32)
    weights = np.zeros((height, width, 2), np.float32)
    for index in range(len(triangles)):
        a, b, c = triangles[index, 0], triangles[index, 1], triangles[index, 2]
        ax, ay, bx, by, cx, cy = (
            points[a, 0],
            points[a, 1],
            points[b, 0],
            points[b, 1],
            points[c, 0],
            points[c, 1],
        )
        left, right = max(int(np.ceil(min(ax, bx, cx))), 0), min(int(np.floor(max(ax, bx, cx))), width - 1)
        top, bottom = max(int(np.ceil(min(ay, by, cy))), 0), min(int(np.floor(max(ay, by, cy))), height - 1)
        area = (bx - ax) * (cy - ay) - (cx - ax) * (by - ay)
        if left > right or top > bottom or area == 0 or (cull and area > 0):
            continue
        for y in range(top, bottom + 1):
            for x in range(left, right + 1):
                u = ((x - ax) * (cy - ay) - (cx - ax) * (y - ay)) / area
                v = ((bx - ax) * (y - ay) - (x - ax) * (by - ay)) / area
                if min(u, v, 1 - u - v) >= -1e-5:
                    z = points[a, 2] + u * (points[b, 2] - points[a, 2]) + v * (points[c, 2] - points[a, 2])
                    if z > depth[y, x]:
                        depth[y, x], owner[y, x] = z, index
                        weights[y, x, 0], weights[y, x, 1] = u, v
    return depth, owner, weights


@compiled(fastmath=True)
def facing(points: np.ndarray) -> np.ndarray:
    """The cosine between the view and the normal, at each vertex of a projected (h, w, 3) grid."""
    height, width = points.shape[:2]
    cosine = np.empty((height, width), np.float32)
    for y in range(height):
        up, down = points[max(y - 1, 0)], points[min(y + 1, height - 1)]
        for x in range(width):
            left, right = points[y, max(x - 1, 0)], points[y, min(x + 1, width - 1)]
            ux, uy, uz = right[0] - left[0], right[1] - left[1], right[2] - left[2]
            vx, vy, vz = down[x, 0] - up[x, 0], down[x, 1] - up[x, 1], down[x, 2] - up[x, 2]
            nx, ny, nz = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
            cosine[y, x] = nz / np.sqrt(nx * nx + ny * ny + nz * nz + 1e-20)
    return cosine


@compiled(fastmath=True)
def unhidden(points: np.ndarray, triangles: np.ndarray, size: int, tolerance: float) -> np.ndarray:
    """Whether each point lies within `tolerance` of the front of a Z-buffer of `size` pixels."""
    # With an array's own min and max, loading this kernel would import SciPy.
    left, top, right, bottom = points[0, 0], points[0, 1], points[0, 0], points[0, 1]
    for index in range(len(points)):
        left, right = min(left, points[index, 0]), max(right, points[index, 0])
        top, bottom = min(top, points[index, 1]), max(bottom, points[index, 1])
    scale = (size - 2) / max(right - left, bottom - top, 1e-6)
    placed = points.copy()
    for index in range(len(placed)):
        placed[index, 0], placed[index, 1] = (
            (points[index, 0] - left) * scale,
            (points[index, 1] - top) * scale,
        )
    depth = rasterise(placed, triangles, size, size, False)[0]
    seen = np.empty(len(points), np.bool_)
    for index in range(len(placed)):
        x, y = int(placed[index, 0]), int(placed[index, 1])
        u, v = placed[index, 0] - x, placed[index, 1] - y
        limit = placed[index, 2] + tolerance
        # The four pixels around the point vote, as an edge rarely passes through their centres.
        clear = (1 - v) * ((1 - u) * (depth[y, x] <= limit) + u * (depth[y, x + 1] <= limit))
        clear += v * ((1 - u) * (depth[y + 1, x] <= limit) + u * (depth[y + 1, x + 1] <= limit))
        seen[index] = clear >= 0.4
    return seen
