"""Writing answers to the store as they come, and knowing which are already there."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import NamedTuple

import msgspec

from mdcm_edge.files import as_text
from mdcm_edge.media.exif import CameraNotes
from mdcm_edge.results.frames import Frames, FrameToKeep
from mdcm_edge.results.reader import Reader
from mdcm_edge.results.record import Record, Subject, Visit
from mdcm_edge.results.rules import Rules
from mdcm_edge.results.station import Station, default_camera
from mdcm_edge.results.timeline import Place, moment_of
from mdcm_edge.results.visits import regroup


class Answer(NamedTuple):
    subjects: list[Subject]
    frame: FrameToKeep | None = None  # if the camera's other frames may revise them


@dataclass(frozen=True)
class Reading:
    """What came of one file: a photo or an error."""

    file: str
    signature: str | None
    notes: CameraNotes
    photo: str | None = None  # its hash
    answer: Answer | None = None  # None if the store has it already
    error: str | None = None


class Added(NamedTuple):
    path_id: int
    frame_id: int | None
    is_news: bool


class Store:
    """The store as one model and engine see it. Safe to share between threads."""

    def __init__(self, connection: sqlite3.Connection, model: str, engine: str, boxes: str, rules: Rules) -> None:
        self._connection = connection
        self._lock = threading.Lock()
        self._reader = Reader(connection)
        with self._writing():
            self._model_id = self._id_in("models", model=model, engine=engine, boxes=boxes)
            self._rules_id = self._id_in("rules", json=_json(rules))
        self._frames = Frames(connection, self._model_id)

    def unchanged_photo(self, file: str, signature: str | None) -> tuple[str, CameraNotes] | None:
        """The hash and notes of a file that has not changed since it was read."""
        with self._lock:
            row = self._first(
                "SELECT hash, taken, serial, burst FROM paths JOIN photos ON photos.id = photo_id"
                " WHERE location = ? AND signature = ?",
                location_of(file),
                signature,
            )
        return (row["hash"], CameraNotes(row["taken"], row["serial"], burst=row["burst"])) if row else None

    def has_answer(self, photo: str) -> bool:
        query = "SELECT 1 FROM photos JOIN answers ON photo_id = photos.id WHERE hash = ? AND answers.model_id = ?"
        with self._lock:
            return self._first(query, photo, self._model_id) is not None

    def add(self, reading: Reading, station: Station | None, is_live: bool) -> Added:
        """Commit a reading. A live arrival with no time of its own is placed at the present."""
        now = datetime.now(timezone.utc).isoformat(timespec="seconds")
        with self._writing():
            photo_id = self._add_photo(reading, station, now if is_live else None) if reading.photo else None
            path_id, is_new_path = self._add_path(reading, photo_id, station, now)
            return Added(path_id, self._frames.id_of(photo_id), is_new_path or reading.answer is not None)

    @contextmanager
    def frames(self, to_write: bool = False) -> Iterator[Frames]:
        with self._writing() if to_write else self._lock:
            yield self._frames

    def record(self, path_id: int) -> Record:
        with self._lock:
            return self._reader.record(path_id)

    def visit(self, visit_id: int) -> Visit:
        with self._lock:
            return self._reader.visit(visit_id)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._lock, self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield

    def _add_photo(self, reading: Reading, station: Station | None, arrived: str | None) -> int:
        notes = reading.notes
        place = place_of(reading.file, notes, station, arrived)
        self._connection.execute(
            "INSERT INTO photos VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, NULL, ?, ?)"
            " ON CONFLICT (hash) DO UPDATE SET model_id = excluded.model_id, rules_id = excluded.rules_id",
            (reading.photo, notes.taken, notes.serial, notes.burst, *place, self._model_id, self._rules_id),
        )
        photo_id, visit_id, *stored = self._first(
            "SELECT id, visit_id, camera, moment, name FROM photos WHERE hash = ?", reading.photo
        )
        place = Place(*stored)
        if station and station.camera != place.camera:
            query = "UPDATE photos SET camera = ?, visit_id = NULL WHERE id = ?"
            self._connection.execute(query, (station.camera, photo_id))
            self._frames.move(photo_id, place, station.camera)
            regroup(self._connection, place)
            place, visit_id = place._replace(camera=station.camera), None
        if visit_id is None:
            regroup(self._connection, place)
        if reading.answer:
            values = (photo_id, self._model_id, _json(reading.answer.subjects))
            is_new = self._connection.execute("INSERT OR IGNORE INTO answers VALUES (?, ?, ?)", values).rowcount
            if is_new and reading.answer.frame:
                self._frames.add(photo_id, place, reading.answer.frame)
        return photo_id

    def _add_path(self, reading: Reading, photo_id: int | None, station: Station | None, now: str) -> tuple[int, bool]:
        location = location_of(reading.file)
        if photo_id is not None:  # new content under an old name replaces a failure, and never a photo
            self._connection.execute("DELETE FROM paths WHERE location = ? AND +photo_id IS NULL", (location,))
        # The plus sign keeps SQLite to the index of locations: all failures share one key in the other.
        known = self._first("SELECT id, error FROM paths WHERE location = ? AND +photo_id IS ?", location, photo_id)
        described = _json(station) if station else None
        path = (location, as_text(reading.file), reading.signature, described, now, photo_id, reading.error)
        cursor = self._connection.execute(
            "INSERT INTO paths VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET"
            " file = excluded.file, signature = excluded.signature, station = coalesce(excluded.station, station),"
            " error = excluded.error, model_id = excluded.model_id",
            (known["id"] if known else None, *path, self._model_id),
        )
        return (known["id"], known["error"] != reading.error) if known else (cursor.lastrowid or 0, True)

    def _id_in(self, table: str, **row: str) -> int:
        columns, marks = ", ".join(row), ", ".join("?" * len(row))
        self._connection.execute(f"INSERT OR IGNORE INTO {table} ({columns}) VALUES ({marks})", list(row.values()))
        return self._first(f"SELECT id FROM {table} WHERE ({columns}) = ({marks})", *row.values())["id"]

    def _first(self, query: str, *values: object) -> sqlite3.Row:
        return self._connection.execute(query, values).fetchone()


def place_of(file: str, notes: CameraNotes, station: Station | None, arrived: str | None = None) -> Place:
    location = location_of(file)
    camera = station.camera if station else default_camera(as_text(file), as_text(location), notes.serial)
    return Place(camera, moment_of(notes.taken or arrived), location)


def location_of(file: str) -> bytes:
    return os.fsencode(os.path.abspath(file))


def _json(value: object) -> str:
    return msgspec.json.encode(value, order="deterministic").decode()
