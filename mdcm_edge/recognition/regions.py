"""From a map of scores to boxes."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from mdcm_edge.media.crop import Box

Map = NDArray[np.float32]  # [rows, columns], over the whole of a view

MOST_SHOULDERS = 8
SPECK_RATIO = 1.5


class Region(NamedTuple):
    box: Box
    peak: float
    mass: float  # the sum of its scores, as a share of the map's cells
    is_cut: bool  # by the map's edge


def regions_in(scores: Map, least_peak: float, most: int, edge: float = 0.5) -> list[Region]:
    """The highest first. Each is what hangs together with its peak at `edge` times the peak's height or more."""
    rows, columns = scores.shape
    summits = np.where(scores == cv2.dilate(scores, np.ones((3, 3), np.uint8)), scores, 0)
    taken = np.zeros(scores.shape, bool)
    regions: list[Region] = []
    for _ in range(most + MOST_SHOULDERS):
        highest = summits.argmax()
        peak = float(summits.flat[highest])
        if peak < least_peak or len(regions) == most:
            break
        high = (scores >= edge * peak).astype(np.uint8)
        _, parts, measures, _ = cv2.connectedComponentsWithStats(high, connectivity=4)
        inside = parts == parts.flat[highest]
        if not (inside & taken).any():  # else it is only a shoulder of a higher peak
            left, top, width, height, _ = measures[int(parts.flat[highest])].tolist()
            box = Box(left / columns, top / rows, width / columns, height / rows)
            is_cut = min(left, top, columns - left - width, rows - top - height) == 0
            regions.append(Region(box, peak, float(scores[inside].sum()) / scores.size, is_cut))
        taken |= inside
        summits[inside] = 0
    return regions


def resized(scores: Map, rows: int, columns: int) -> Map:
    return np.asarray(cv2.resize(scores, (columns, rows), interpolation=cv2.INTER_LINEAR), np.float32)


def without_specks(scores: Map) -> Map:
    """A transformer uses the odd patch of plain background as scratch space. An animal also shows in a patch beside."""
    around = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)
    return np.minimum(scores, SPECK_RATIO * cv2.dilate(scores, around), dtype=np.float32)


def smoothed(scores: Map, cells: int) -> Map:
    return np.asarray(cv2.blur(scores, (cells, cells)), np.float32)


def cells_under(scores: Map, box: Box) -> Map:
    """Never none."""
    left, top, right, bottom = box.corners((scores.shape[1], scores.shape[0]))
    column, row = min(round(left), scores.shape[1] - 1), min(round(top), scores.shape[0] - 1)
    return scores[row : max(round(bottom), row + 1), column : max(round(right), column + 1)]


def chances(logits: Map) -> Map:
    return (1 + np.tanh(logits / 2)) / 2
