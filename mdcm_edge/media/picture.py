"""The one loader for training, calibration and inference. A picture is read whole or not at all."""

import hashlib
import io
import os
import re
import stat
from dataclasses import dataclass

import numpy as np
import simplejpeg
from PIL import Image, UnidentifiedImageError

from mdcm_edge.files import StrPath
from mdcm_edge.media.exif import CameraNotes, read_camera_notes

MAX_PIXELS = 160_000_000
MAX_FILE_BYTES = 500_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP")

# libjpeg's complaints that mean lost pixels. Its others, such as stray bytes before a marker, do no harm.
_LOST_JPEG_DATA = re.compile("premature end|bad (huffman|arithmetic) code|instead of RST", re.IGNORECASE)
_TURN_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class UnreadablePhoto(Exception):
    """One file cannot be used. The job that met it goes on."""


@dataclass(frozen=True)
class Picture:
    image: Image.Image  # upright RGB
    notes: CameraNotes


def read_photo(path: StrPath) -> bytes:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):  # a pipe or a device could block for ever
            raise UnreadablePhoto("not a regular file")
        if status.st_size > MAX_FILE_BYTES:
            raise UnreadablePhoto(f"the file is larger than {MAX_FILE_BYTES // 10**6} MB; scale it down")
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise UnreadablePhoto(f"the file cannot be read: {error.strerror or error}") from error


def photo_hash(content: bytes) -> str:
    """A photo's identity, whatever its name."""
    return hashlib.sha256(content).hexdigest()


def decode(content: bytes, min_side: int) -> Picture:
    """Decode a file. A JPEG is shrunk while decoding, as far as leaves both sides at least `min_side`."""
    if not content:
        raise UnreadablePhoto("the file is empty")
    try:
        image = Image.open(io.BytesIO(content), formats=FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        image.draft(None, (min_side, min_side))
        pixels = _jpeg_pixels(image, content) if image.format in ("JPEG", "MPO") else to_rgb(image)
    except UnidentifiedImageError as error:
        raise UnreadablePhoto(
            "not a JPEG, PNG, WebP, TIFF or BMP picture, or its header is damaged; convert HEIC or RAW to JPEG"
        ) from error
    except Image.DecompressionBombError as error:
        raise UnreadablePhoto(f"the picture has more than {MAX_PIXELS // 10**6} megapixels; scale it down") from error
    except Exception as error:  # Pillow's parsers raise errors of every type on damaged files
        raise UnreadablePhoto(f"the picture is cut short or damaged ({error}); copy it again") from error
    notes = read_camera_notes(image)
    turn = _TURN_UPRIGHT.get(notes.orientation)
    return Picture(pixels if turn is None else pixels.transpose(turn), notes)


def to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):  # Pillow's own conversion would clip these to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise ValueError("32-bit samples have no fixed range; save it with 8 or 16 bits")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _jpeg_pixels(image: Image.Image, content: bytes) -> Image.Image:
    """Pillow fills a hole in a JPEG with grey and says nothing; simplejpeg passes libjpeg's complaint on."""
    try:
        pixels = simplejpeg.decode_jpeg(content, min_width=image.width, min_height=image.height, strict=True)
    except ValueError as complaint:
        if _LOST_JPEG_DATA.search(str(complaint)):
            raise
        return to_rgb(image)
    return Image.fromarray(pixels)
