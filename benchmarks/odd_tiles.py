"""Tiles that nothing was tuned to."""

import cv2
import numpy as np


def empty_tile(shape: tuple[int, ...]) -> np.ndarray:
    return np.random.default_rng(0).normal((130, 115, 155), 1.5, shape).astype(np.uint8)


def specked_tile(shape: tuple[int, ...], specks: int = 5000) -> np.ndarray:
    rng, tile = np.random.default_rng(0), empty_tile(shape)
    for x, y in (rng.random((specks, 2)) * shape[1::-1]).astype(int).tolist():
        cv2.circle(tile, (x, y), int(rng.integers(1, 6)), (100, 85, 130), -1)
    return tile
