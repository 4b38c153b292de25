"""What the camera wrote about a photo."""

import re
from dataclasses import dataclass
from datetime import datetime

from PIL import ExifTags, Image

from mdcm_edge.media.reconyx import read_reconyx

Tag = ExifTags.Base


@dataclass(frozen=True)
class CameraNotes:
    taken: str | None = None  # ISO 8601 on the camera's clock, with an offset only if the camera wrote one
    serial: str | None = None
    orientation: int = 1
    burst: str | None = None  # shared by the frames of one trigger


def read_camera_notes(image: Image.Image) -> CameraNotes:
    def tag(name: Tag) -> object:
        try:
            exif = image.getexif()
            return exif[name] if name in exif else exif.get_ifd(ExifTags.IFD.Exif).get(name)
        except Exception:  # Pillow raises errors of every type on damaged EXIF, which counts as absent
            return None

    # The plain DateTime tag is left out: editors set it to the time of saving.
    taken = _time(tag(Tag.DateTimeOriginal), tag(Tag.OffsetTimeOriginal))
    makers_serial, burst = read_reconyx(tag(Tag.MakerNote))
    serial = _text(tag(Tag.BodySerialNumber)) or _text(makers_serial)
    orientation = tag(Tag.Orientation)
    return CameraNotes(
        taken=taken or _time(tag(Tag.DateTimeDigitized), tag(Tag.OffsetTimeDigitized)),
        serial=serial if serial.strip("0") else None,  # all zeros would merge every camera of that make
        orientation=orientation if isinstance(orientation, int) else 1,
        burst=burst,
    )


def _text(value: object) -> str:
    return value.partition("\0")[0].strip() if isinstance(value, str) else ""


def _time(clock: object, offset: object) -> str | None:
    try:
        local = datetime.strptime(re.sub("[-/]", ":", _text(clock)), "%Y:%m:%d %H:%M:%S").isoformat()
    except ValueError:
        return None
    return local + _text(offset) if re.fullmatch("[+-][01][0-9]:[0-5][0-9]", _text(offset)) else local
