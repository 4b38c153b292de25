import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mdcm_edge.media.crop import WHOLE_PICTURE, Box
from mdcm_edge.recognition.regions import cells_under, regions_in, without_specks


def test_a_region_reaches_down_to_half_its_peak_and_a_shoulder_is_no_region():
    scores = np.zeros((4, 10), np.float32)
    scores[1] = [0, 0.5, 1, 0.5, 0.35, 0.6, 0, 0, 0.7, 0.4]
    first, second = regions_in(scores, least_peak=0.5, most=5)
    assert (first.box, first.is_cut) == (pytest.approx(Box(0.1, 0.25, 0.3, 0.25)), False)
    assert (second.box, second.is_cut) == (pytest.approx(Box(0.8, 0.25, 0.2, 0.25)), True)


def test_one_bright_patch_is_a_speck_and_two_are_not():
    scores = np.zeros((5, 5), np.float32)
    scores[0, 0] = scores[3, 3] = scores[3, 4] = 0.9
    assert np.argwhere(without_specks(scores)).tolist() == [[3, 3], [3, 4]]


@given(st.integers(0, 999), st.integers(1, 12), st.integers(1, 12), st.integers(1, 5))
def test_regions_lie_in_the_picture_hold_their_peaks_and_begin_with_the_highest(seed, rows, columns, most):
    scores = np.random.default_rng(seed).integers(0, 5, (rows, columns)).astype(np.float32) / 4
    regions = regions_in(scores, least_peak=0.5, most=most)
    peaks = [region.peak for region in regions]
    assert peaks == sorted(peaks, reverse=True)[:most]
    assert peaks[:1] == ([scores.max()] if scores.max() >= 0.5 else [])
    for region in regions:
        assert region.box.share_inside(WHOLE_PICTURE) == pytest.approx(1)
        assert region.peak in cells_under(scores, region.box)
