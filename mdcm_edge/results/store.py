"""Writing answers to the store as they come, and knowing which are already there."""

import os
import sqlite3
import threading
from dataclasses import dataclass
from datetime import datetime, timezone

import msgspec

from mdcm_edge.files import as_text
from mdcm_edge.media.exif import CameraNotes
from mdcm_edge.results.reader import record_of_path
from mdcm_edge.results.record import Record, Rules, Subject


@dataclass(frozen=True)
class Answer:
    subjects: list[Subject]
    notes: CameraNotes


@dataclass(frozen=True)
class Reading:
    """What came of one file: a photo or an error."""

    file: str
    signature: str | None
    photo: str | None = None  # its hash
    answer: Answer | None = None  # None if the store has it already
    error: str | None = None


class Store:
    """The store as one model and engine see it. Safe to share between threads."""

    def __init__(self, connection: sqlite3.Connection, model: str, engine: str, rules: Rules) -> None:
        self._connection = connection
        self._lock = threading.Lock()
        with connection:
            connection.execute(
                "INSERT INTO models (model, engine, rules) VALUES (?, ?, ?)"
                " ON CONFLICT (model, engine) DO UPDATE SET rules = excluded.rules",
                (model, engine, _json(rules)),
            )
        self._model_id = self._first("SELECT id FROM models WHERE model = ? AND engine = ?", model, engine)["id"]

    def photo_at(self, file: str, signature: str | None) -> str | None:
        """The hash of a file that has not changed since it was read."""
        with self._lock:
            row = self._first(
                "SELECT hash FROM paths JOIN photos ON photos.id = photo_id WHERE location = ? AND signature = ?",
                _location(file),
                signature,
            )
        return row["hash"] if row else None

    def has_answer(self, photo: str | None) -> bool:
        query = "SELECT 1 FROM photos JOIN answers ON photo_id = photos.id WHERE hash = ? AND answers.model_id = ?"
        with self._lock:
            return self._first(query, photo, self._model_id) is not None

    def add(self, reading: Reading, camera: str | None) -> tuple[Record, bool]:
        """Commit a reading. Gives its record, and whether that is news."""
        with self._lock, self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            photo_id = self._add_photo(reading)
            path_id, is_new_path = self._add_path(reading, photo_id, camera)
            return record_of_path(self._connection, path_id), is_new_path or reading.answer is not None

    def _add_photo(self, reading: Reading) -> int | None:
        if reading.photo is None:
            return None
        notes = reading.answer.notes if reading.answer else CameraNotes()
        self._connection.execute(
            "INSERT INTO photos (hash, taken, serial, model_id) VALUES (?, ?, ?, ?)"
            " ON CONFLICT (hash) DO UPDATE SET model_id = excluded.model_id",
            (reading.photo, notes.taken, notes.serial, self._model_id),
        )
        photo_id = self._first("SELECT id FROM photos WHERE hash = ?", reading.photo)["id"]
        if reading.answer:
            self._connection.execute(
                "INSERT OR IGNORE INTO answers VALUES (?, ?, ?)",
                (photo_id, self._model_id, _json(reading.answer.subjects)),
            )
        return photo_id

    def _add_path(self, reading: Reading, photo_id: int | None, camera: str | None) -> tuple[int, bool]:
        location = _location(reading.file)
        if photo_id is not None:  # new content under an old name replaces a failure, and never a photo
            self._connection.execute("DELETE FROM paths WHERE location = ? AND +photo_id IS NULL", (location,))
        # The plus sign keeps SQLite to the index of locations: all failures share one key in the other.
        known = self._first("SELECT id, error FROM paths WHERE location = ? AND +photo_id IS ?", location, photo_id)
        now = datetime.now(timezone.utc).isoformat(timespec="seconds")
        path = (location, as_text(reading.file), reading.signature, camera, now, photo_id, reading.error)
        cursor = self._connection.execute(
            "INSERT INTO paths VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET"
            " file = excluded.file, signature = excluded.signature, camera = coalesce(excluded.camera, camera),"
            " error = excluded.error, model_id = excluded.model_id",
            (known["id"] if known else None, *path, self._model_id),
        )
        return (known["id"], known["error"] != reading.error) if known else (cursor.lastrowid or 0, True)

    def _first(self, query: str, *values: object) -> sqlite3.Row:
        return self._connection.execute(query, values).fetchone()


def _location(file: str) -> bytes:
    return os.fsencode(os.path.abspath(file))


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
