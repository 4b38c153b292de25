"""The serial number and burst number in the maker notes of Reconyx cameras, which have no standard tag for either."""

from typing import NamedTuple


class _Layout(NamedTuple):
    burst: slice
    serial: slice
    encoding: str


# By how the notes begin. The offsets are those that ExifTool documents.
_LAYOUTS = {
    b"\x01\xf1": _Layout(slice(0x12, 0x16), slice(0x2A, 0x48), "utf-16-le"),  # HyperFire
    b"RECONYXH2\0": _Layout(slice(0x3A, 0x3E), slice(0x7E, 0x9C), "utf-16-le"),  # HyperFire 2
    b"RECONYXUF\0": _Layout(slice(0x37, 0x3B), slice(0x4B, 0x5A), "ascii"),  # UltraFire
}


def read_reconyx(notes: object) -> tuple[str, str | None]:
    """The serial number, or "", and a key that the frames of one burst share, or None."""
    for start, layout in _LAYOUTS.items():
        if isinstance(notes, bytes) and notes.startswith(start) and len(notes) >= layout.serial.stop:
            burst = notes[layout.burst]
            return notes[layout.serial].decode(layout.encoding, "ignore"), burst.hex() if any(burst) else None
    return "", None
