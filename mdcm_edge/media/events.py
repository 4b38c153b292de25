"""The operating system's word that something changed in a folder."""

import logging
import os
import threading
from collections.abc import Iterable

from watchdog import events
from watchdog.observers import Observer

from mdcm_edge.media.scan import is_hidden, is_media_name

log = logging.getLogger(__name__)

_CHANGES: list[type[events.FileSystemEvent]] = [
    *(events.FileCreatedEvent, events.FileModifiedEvent, events.FileMovedEvent),
    *(events.DirCreatedEvent, events.DirMovedEvent),
]


class FileEvents:
    def __init__(self, folders: Iterable[str]) -> None:
        self._lock = threading.Lock()
        self._files: dict[str, None] = {}
        self._observer = Observer()
        self._observer.start()
        for folder in folders:
            try:
                handler = _Handler(folder, self)
                self._observer.schedule(handler, os.path.realpath(folder), recursive=True, event_filter=_CHANGES)
            except OSError as error:
                log.warning("%s gives no file events (%s), so new photos are found by scanning it.", folder, error)

    def note(self, file: str) -> None:
        with self._lock:
            self._files[file] = None

    def take_files(self) -> list[str]:
        """The photos that changed since the last call."""
        with self._lock:
            files, self._files = self._files, {}
        return list(files)

    def close(self) -> None:
        self._observer.stop()
        self._observer.join()


class _Handler(events.FileSystemEventHandler):
    """A folder that arrives needs no handling: watchdog sends an event for each file in it."""

    def __init__(self, folder: str, collected: FileEvents) -> None:
        self._folder = folder
        self._real_folder = os.path.realpath(folder)
        self._collected = collected

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        below = os.path.relpath(os.fsdecode(event.dest_path or event.src_path), self._real_folder)
        if not event.is_directory and is_media_name(below) and not any(map(is_hidden, below.split(os.sep))):
            self._collected.note(os.path.join(self._folder, below))
