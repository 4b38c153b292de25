"""What the camera wrote about a photo."""

import re
import struct
from dataclasses import dataclass
from datetime import datetime

from PIL import ExifTags, Image

Tag = ExifTags.Base


@dataclass(frozen=True)
class CameraNotes:
    taken: str | None = None  # ISO 8601 on the camera's clock, with an offset only if the camera wrote one
    serial: str | None = None
    orientation: int = 1


def read_camera_notes(image: Image.Image) -> CameraNotes:
    try:
        exif = image.getexif()
        tags = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
    except (OSError, ValueError, SyntaxError, TypeError, struct.error):
        return CameraNotes()
    # The plain DateTime tag is left out: editors set it to the time of saving.
    taken = _time(tags.get(Tag.DateTimeOriginal), tags.get(Tag.OffsetTimeOriginal))
    serial = _text(tags.get(Tag.BodySerialNumber))
    orientation = tags.get(Tag.Orientation)
    return CameraNotes(
        taken=taken or _time(tags.get(Tag.DateTimeDigitized), tags.get(Tag.OffsetTimeDigitized)),
        serial=serial if serial.strip("0") else None,  # all zeros would merge every camera of that make
        orientation=orientation if isinstance(orientation, int) else 1,
    )


def _text(value: object) -> str:
    return value.partition("\0")[0].strip() if isinstance(value, str) else ""


def _time(clock: object, offset: object) -> str | None:
    try:
        local = datetime.strptime(re.sub("[-/]", ":", _text(clock)), "%Y:%m:%d %H:%M:%S").isoformat()
    except ValueError:
        return None
    return local + _text(offset) if re.fullmatch("[+-][01][0-9]:[0-5][0-9]", _text(offset)) else local
