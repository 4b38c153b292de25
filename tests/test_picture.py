import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps

from helpers import bird_jpeg, encoded, exif
from mdcm_edge.media.crop import Box, view_region
from mdcm_edge.media.picture import UnreadablePhoto, decode
from mdcm_edge.training.data.drawn import draw_bird

BIRD = draw_bird("red_crest", 0)
JPEG = bird_jpeg(number=0)
HALF = len(JPEG) // 2
END_MARKER = b"\xff\xd9"


def difference(content, expected):
    return np.abs(np.asarray(decode(content, 1000).image, float) - np.asarray(expected.convert("RGB"))).mean()


ORDINARY = {
    "progressive": encoded(BIRD, progressive=True),
    "trailing padding": JPEG + bytes(4000),
    "stray bytes before the end": JPEG[:-2] + bytes(40) + END_MARKER,
    "CMYK": encoded(BIRD.convert("CMYK")),
    "MPO": encoded(BIRD, "MPO", save_all=True, append_images=[Image.new("RGB", (40, 30))]),
    "damaged EXIF": encoded(BIRD, exif=b"Exif\0\0II*\0\x08\0\0\0\xff\xffnonsense"),
    "palette": encoded(BIRD.quantize(), "PNG"),
    "alpha": encoded(BIRD.convert("RGBA"), "PNG"),
    **{name: encoded(BIRD, name) for name in ("PNG", "WEBP", "TIFF", "BMP")},
}
BROKEN = {
    "empty": b"",
    "text": b"not a picture",
    "header only": JPEG[:200],
    "cut": JPEG[:HALF],
    "cut and closed": JPEG[:HALF] + END_MARKER,
    "space reserved but not written": JPEG[:HALF].ljust(len(JPEG), b"\0"),
    "a piece missing": JPEG[:HALF] + JPEG[HALF + 2000 :],
    **{f"cut {name}": encoded(BIRD, name)[:2000] for name in ("PNG", "WEBP", "TIFF", "BMP")},
}


@pytest.mark.parametrize("kind", ORDINARY)
def test_ordinary_files_give_the_clean_picture(kind):
    assert difference(ORDINARY[kind], BIRD) < 4


@pytest.mark.parametrize("kind", BROKEN)
def test_a_broken_file_is_never_padded(kind):
    with pytest.raises(UnreadablePhoto):
        decode(BROKEN[kind], 100)


def test_grey_and_16_bit_pictures_keep_their_brightness():
    grey = BIRD.convert("L")
    assert difference(encoded(grey), grey) < 2
    assert difference(encoded(Image.fromarray(np.asarray(grey).astype(np.uint16) * 257), "PNG"), grey) == 0


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_pictures_are_turned_upright(orientation, file_format):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = orientation
    content = encoded(BIRD, file_format, exif=tags)
    assert difference(content, ImageOps.exif_transpose(Image.open(io.BytesIO(content)))) < 1


def test_no_damage_to_the_exif_costs_a_photo():
    tags = exif(DateTimeOriginal="2024:05:01 06:12:09", BodySerialNumber="HF2-17")
    tags[ExifTags.Base.Orientation] = 1
    block = tags.tobytes()
    for position in range(len(b"Exif\0\0"), len(block)):
        for value in (0, 1, 5, 11, 255):
            content = encoded(BIRD.resize((16, 16)), exif=block[:position] + bytes([value]) + block[position + 1 :])
            assert decode(content, 100).image.size == (16, 16)


def test_a_large_jpeg_is_shrunk_while_decoding_but_not_below_the_side_asked_for():
    assert decode(encoded(BIRD.resize((2403, 1801))), 249).image.size == (601, 451)


@pytest.mark.parametrize("side", [13_000, 50_000])
def test_a_huge_picture_is_refused_from_its_header(side):
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    png = encoded(BIRD, "PNG")
    with pytest.raises(UnreadablePhoto, match="160 megapixels"):
        decode(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:], 100)


@given(st.sampled_from(sorted(ORDINARY)), st.lists(st.tuples(st.integers(0, 700), st.integers(0, 255)), max_size=6))
def test_a_damaged_header_gives_a_picture_or_our_own_error(kind, damage):
    content = bytearray(ORDINARY[kind])
    for position, value in damage:
        content[position] = value
    try:
        assert decode(bytes(content), 100).image.mode == "RGB"
    except UnreadablePhoto as error:
        assert str(error)


@pytest.mark.parametrize(
    ("tags", "taken"),
    [
        ({"DateTimeOriginal": "2024:05:01 06:12:09"}, "2024-05-01T06:12:09"),
        ({"DateTimeOriginal": "2024:05:01 06:12:09", "OffsetTimeOriginal": "+02:00"}, "2024-05-01T06:12:09+02:00"),
        ({"DateTimeOriginal": "2024-05-01 06:12:09\0", "OffsetTimeOriginal": "   :  "}, "2024-05-01T06:12:09"),
        ({"DateTimeDigitized": "2024:05:01 06:12:09"}, "2024-05-01T06:12:09"),
        ({"DateTimeOriginal": "0000:00:00 00:00:00"}, None),
        ({}, None),
    ],
)
def test_the_time_is_the_cameras_or_none(tags, taken):
    assert decode(bird_jpeg(exif=exif(**tags)), 100).notes.taken == taken


fractions = st.floats(0.01, 1)


@given(fractions, fractions, fractions, fractions, st.tuples(st.integers(1, 9000), st.integers(1, 9000)))
def test_a_view_is_centred_inside_its_box_and_squarer_than_it(width, height, across, down, size):
    box = Box((1 - width) * across, (1 - height) * down, width, height)
    left, top, right, bottom = view_region(box, size)
    assert box.left * size[0] < left < right < (box.left + width) * size[0]
    assert box.top * size[1] < top < bottom < (box.top + height) * size[1]
    assert (left + right) / 2 == pytest.approx((box.left + width / 2) * size[0])
    assert ((right - left) / (bottom - top)) ** 2 == pytest.approx(width * size[0] / (height * size[1]))
