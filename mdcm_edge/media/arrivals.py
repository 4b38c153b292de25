"""Knowing when a photo in a watched folder has been written completely."""

import itertools
import logging
import os
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from mdcm_edge.errors import MdcmEdgeError
from mdcm_edge.files import StrPath
from mdcm_edge.media.scan import file_signature, media_below

log = logging.getLogger(__name__)

DEFAULT_PATIENCE = 60.0
SETTLE_SECONDS = 0.25
TICK_SECONDS = 0.05
SCAN_SECONDS = 2.0
SCAN_SHARE = 0.01  # of one core: large folders are scanned less often
FILES_PER_ROUND = 256


@dataclass
class _Pending:
    signature: str
    unchanged_since: float
    due: float


class Arrivals:
    """The photos in some folders, each offered when it has stopped changing.

    File events make this quick. Scans make it sure, on network shares too, which give no events.
    """

    def __init__(self, folders: Iterable[StrPath], patience: float) -> None:
        self._folders = [os.fspath(folder) for folder in folders]
        for folder in self._folders:
            if not os.path.isdir(folder):
                raise MdcmEdgeError(f"{folder} is not a folder. Give the folder that the camera saves its photos in.")
        self._patience = patience
        self._pending: dict[str, _Pending] = {}
        self._done: dict[str, str] = {}  # file to signature
        self._next_scan = 0.0
        self._backlog: set[str] = set()
        self._warn_once = cache(log.warning)

    def __enter__(self) -> "Arrivals":
        from mdcm_edge.media.events import FileEvents  # slow to import, and `classify` has no use for it

        self._events = FileEvents(self._folders)
        return self

    def __exit__(self, *_: object) -> None:
        self._events.close()

    def wait_for_files(self, stop: threading.Event) -> list[str]:
        """The next files to read. Empty only once `stop` is set."""
        while not stop.is_set():
            for file in self._events.take_files():
                self._notice(file)
            if time.monotonic() >= self._next_scan:
                self._scan()
            if files := self._settled_files():
                return files
            time.sleep(TICK_SECONDS)
        return []

    def is_final(self, file: str, signature: str | None, whole: bool) -> bool:
        """Whether a reading of an offered file stands. If not, the file is offered again later."""
        pending = self._pending[file]
        if signature != pending.signature or file_signature(file) != signature:
            self._notice(file)
            return False
        if not whole and time.monotonic() < pending.unchanged_since + self._patience:
            pending.due = pending.unchanged_since + self._patience
            return False
        self._done[file] = self._pending.pop(file).signature
        return True

    def was_seen_arriving(self, file: str) -> bool:
        """Asked once for each final reading. When a file came that was there at the start is not known."""
        was_waiting = file in self._backlog
        self._backlog.discard(file)
        return not was_waiting

    def _notice(self, file: str) -> None:
        signature = file_signature(file)
        if signature is None or signature == self._done.get(file):
            self._pending.pop(file, None)
        elif file not in self._pending or self._pending[file].signature != signature:
            now = time.monotonic()
            self._pending[file] = _Pending(signature, now, now + SETTLE_SECONDS)

    def _scan(self) -> None:
        start = time.monotonic()
        files = dict.fromkeys(file for folder in self._folders for file in media_below(folder, self._warn_once))
        if not self._next_scan:
            self._backlog = set(files)
        self._done = {file: signature for file, signature in self._done.items() if file in files}
        for file in files:
            self._notice(file)
        now = time.monotonic()
        self._next_scan = now + max(SCAN_SECONDS, (now - start) / SCAN_SHARE)

    def _settled_files(self) -> list[str]:
        now = time.monotonic()
        due = (file for file, pending in self._pending.items() if pending.due <= now)
        return list(itertools.islice(due, FILES_PER_ROUND))
