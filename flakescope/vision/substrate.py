"""The colour that bare substrate would have at each place in a picture."""

from functools import lru_cache

import cv2
import numpy as np

from flakescope.core.terrace import Rgb

GRID_CELLS = 80
"""Along the longer side. The estimate is smooth, so a coarse grid is enough."""
POLYNOMIAL_DEGREE = 4
SAME_SURFACE = 0.05
"""Log distance from the expected colour within which a surface is taken for substrate."""
DIMMEST_LAMP = 0.5
DARKEST = 0.1
"""Of full scale. Anything darker is the holder, if the picture shows anything brighter."""


def estimate_substrate(small: np.ndarray, expected: Rgb | None = None) -> np.ndarray:
    """A coarse map of the substrate, from a shrunken float picture whose full scale is 1.

    Vignetting is gradual and flakes have edges, so the picture falls into smooth surfaces. One of them is the
    substrate; a fit to it is carried across the others.
    """
    step = max(1, round(max(small.shape) / GRID_CELLS))
    rows, columns = (max(1, n // step) for n in small.shape[:2])
    grid = cv2.log(np.maximum(cv2.resize(small, (columns, rows), interpolation=cv2.INTER_AREA), 0.002))
    wanted = np.log(np.maximum(expected, 0.002), dtype=np.float32) if expected else None
    surfaces, substrate = _surfaces(grid, wanted)
    if not substrate:
        return cv2.exp(np.full_like(grid, middle(grid.reshape(-1, 3))))
    estimate = _refined(grid, _shading(grid, surfaces, substrate), surfaces == substrate)
    if wanted is not None and _is_other(offset := middle(estimate[::4, ::4].reshape(-1, 3)) - wanted):
        estimate -= offset  # A flake or the holder fills the picture, and shows only how the light falls.
    return cv2.exp(estimate)


def _is_other(offset: np.ndarray) -> np.ndarray:
    """Whether log colours this far from the expected one are not substrate. A lamp changes all channels alike."""
    size = np.abs(offset).max(axis=-1)
    return (size > DIMMEST_LAMP) | ((size > SAME_SURFACE) & (np.ptp(offset, axis=-1) > SAME_SURFACE / 2))


def _surfaces(grid: np.ndarray, wanted: np.ndarray | None) -> tuple[np.ndarray, int]:
    """The smooth surfaces, numbered from 1, and the number of the one that is substrate; 0 if there is none."""
    roughness = largest_channel(cv2.morphologyEx(grid, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)))
    # Clipped bulk and the dark beyond a chip's edge are smooth too.
    lit = (largest_channel(-grid) > 0.07) & (largest_channel(grid) > np.log(DARKEST))
    lit |= lit.mean() < 0.02
    limit = max(0.008, 2.5 * float(middle(roughness[lit][::3], 0.3)))
    count, surfaces = cv2.connectedComponents((lit & (roughness <= limit)).view(np.uint8), None, 4)
    rim = np.concatenate((surfaces[0], surfaces[-1], surfaces[:, 0], surfaces[:, -1]))
    # The substrate is large and surrounds the rest.
    claims = np.bincount(surfaces.ravel()) / surfaces.size + np.bincount(rim, minlength=count) / rim.size
    if wanted is not None:
        # A corner of true substrate beats a flake or holder that covers the rest.
        matching = np.bincount(surfaces.ravel(), ~_is_other(grid - wanted).ravel(), count) / surfaces.size
        claims += 2 * (matching > np.maximum(0.01, 0.5 * np.bincount(surfaces.ravel()) / surfaces.size))
    claims[0] = 0
    return surfaces, int(np.argmax(claims))


def _shading(grid: np.ndarray, surfaces: np.ndarray, substrate: int) -> np.ndarray:
    """Light falls alike on every surface, so one polynomial is fitted to all, each with a level of its own."""
    basis, values, numbers = _basis(*grid.shape[:2]), grid.reshape(-1, 3), surfaces.ravel()
    sample = _some(numbers > 0)
    sample = sample[np.argsort(numbers[sample], kind="stable")]
    _, starts, sizes = np.unique(numbers[sample], return_index=True, return_counts=True)
    rows = np.hstack((basis[sample], values[sample]))
    rows -= np.repeat(np.add.reduceat(rows, starts) / sizes[:, None], sizes, axis=0)
    shading = basis @ _solve(rows[:, :-3], rows[:, -3:])
    own = _some(numbers == substrate)
    return (shading + middle(values[own] - shading[own])).reshape(grid.shape)


def _refined(grid: np.ndarray, estimate: np.ndarray, seed: np.ndarray) -> np.ndarray:
    """Refitted to the cells that agree with it, plus whatever smooth difference they still show."""
    basis, own = _basis(*grid.shape[:2]), _some(seed.ravel())
    for refit in (True, True, False):
        residual = grid - estimate
        miss = largest_channel(np.abs(residual))
        inliers = miss <= max(0.004, 2.5 * float(middle(miss.ravel()[own])))
        if refit:
            sample = _some(inliers.ravel())
            estimate += (basis @ _solve(basis[sample], residual.reshape(-1, 3)[sample])).reshape(grid.shape)
    # Dark corners and shadows are no polynomial, but they join the substrate without an edge.
    weight = cv2.merge([(inliers | (seed & (miss > 0.03))).astype(np.float32)] * 3)
    local, support = (cv2.GaussianBlur(image, (13, 13), 3.5) for image in (residual * weight, weight))
    return estimate + local / (support + 0.03)


def _some(cells: np.ndarray) -> np.ndarray:
    chosen = np.flatnonzero(cells)
    return chosen[:: len(chosen) // 1000 | 1]


def _solve(terms: np.ndarray, values: np.ndarray) -> np.ndarray:
    # High powers are held back, so that the fit stays calm where no substrate shows.
    stiffness = np.diag(np.where(np.arange(terms.shape[1]) < 6, np.float32(0.01), np.float32(0.3)))
    return np.linalg.solve(terms.T @ terms + stiffness, terms.T @ values)


@lru_cache(maxsize=8)
def _basis(rows: int, columns: int) -> np.ndarray:
    y, x = np.meshgrid(np.linspace(-1, 1, rows), np.linspace(-1, 1, columns), indexing="ij")
    terms = [x**i * y ** (degree - i) for degree in range(POLYNOMIAL_DEGREE + 1) for i in range(degree + 1)]
    return np.stack(terms, axis=-1).reshape(rows * columns, -1).astype(np.float32)


def middle(values: np.ndarray, share: float = 0.5) -> np.ndarray:
    """A quantile along the first axis. On so few values, numpy's own spends most of its time on checks."""
    rank = int(share * len(values))
    return np.partition(values, rank, axis=0)[rank]


def largest_channel(image: np.ndarray) -> np.ndarray:
    return np.maximum(np.maximum(image[..., 0], image[..., 1]), image[..., 2])
