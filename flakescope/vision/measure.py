"""The colour of a region."""

import cv2
import numpy as np

from flakescope.core.terrace import Rgb
from flakescope.vision.contrast import View
from flakescope.vision.engine import Region
from flakescope.vision.substrate import middle

MOST_SAMPLES = 600


def colour_of(view: View, region: Region) -> tuple[Rgb, float]:
    """Its contrast away from the blurred rim, and the share of that inside which has this contrast."""
    mask = cv2.copyMakeBorder(region.mask.astype(np.uint8, copy=False), 1, 1, 1, 1, cv2.BORDER_CONSTANT)
    depth = cv2.distanceTransform(mask, cv2.DIST_L2, 3)[1:-1, 1:-1]
    deepest = float(depth.max())
    inside = np.flatnonzero(depth >= min(0.5 * deepest, 3 + 0.15 * deepest))
    smooth = cv2.blur(view.contrast(region.window), (3, 3)).reshape(-1, 3)
    samples = smooth.take(inside[:: len(inside) // MOST_SAMPLES + 1], axis=0).T.copy()
    median = middle(samples.T)
    clean = np.abs(samples - median[:, None]).max(axis=0) <= 0.025 + 0.06 * max(map(abs, median.tolist()))
    count = int(np.count_nonzero(clean))
    # The mean of the clean pixels is free of the median's rounding to whole counts.
    red, green, blue = (round(x, 4) for x in (samples @ clean / count if 2 * count > len(clean) else median).tolist())
    return (red, green, blue), round(count / len(clean), 3)
