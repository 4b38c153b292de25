"""A camera: its name, and what the user has said about its place, clock and view."""

import os
import re
from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

import msgspec

from mdcm_edge.media.crop import Box

_CARD_FOLDERS = re.compile(r"(^|[\\/])(DCIM([\\/][^\\/]+)?|\d{3}(MEDIA|RECNX|_BTCF|EK113))$", re.IGNORECASE)


class Station(msgspec.Struct, frozen=True, omit_defaults=True):
    camera: str
    latitude: float | None = None
    longitude: float | None = None
    zone: str | int | None = None  # a name, or minutes east of UTC
    clock_correction: int = 0  # seconds to add
    ignored: tuple[Box, ...] = ()

    def true_time(self, taken: str | None) -> str | None:
        if taken is None:
            return None
        try:
            time = datetime.fromisoformat(taken) + timedelta(seconds=self.clock_correction)
        except OverflowError:
            return None
        return (time if self.zone is None else time.replace(tzinfo=time_zone(self.zone))).isoformat()


def time_zone(zone: str | int) -> tzinfo:
    return ZoneInfo(zone) if isinstance(zone, str) else timezone(timedelta(minutes=zone))


def default_camera(file: str, location: str, serial: str | None) -> str:
    """`file` is as the user spelled it, and `location` is absolute."""
    return serial or camera_folder(file) or camera_folder(location)


def camera_folder(file: str) -> str:
    """A photo's folder, or the one above the folders that a camera makes on its card. Empty if `file` names none."""
    folder = _CARD_FOLDERS.sub("", os.path.normpath(os.path.dirname(file)))
    return "" if folder == os.curdir else folder
