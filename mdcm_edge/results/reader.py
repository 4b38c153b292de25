"""Reading records and visits out of the store."""

import itertools
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from mdcm_edge.errors import MdcmEdgeError
from mdcm_edge.files import as_text
from mdcm_edge.results.database import DATABASE_NAME, open_database
from mdcm_edge.results.pooling import sightings
from mdcm_edge.results.record import Bird, Record, Subject, Visit
from mdcm_edge.results.rules import Rules
from mdcm_edge.results.station import Station, default_camera
from mdcm_edge.results.timeline import UNDATED

_RECORDS = """
    SELECT paths.*, taken, serial, moment, visit_id, subjects, model, rules_id,
           coalesce((SELECT min(id) FROM paths AS same WHERE same.photo_id = paths.photo_id), paths.id) AS first_met
    FROM paths
    LEFT JOIN photos ON photos.id = paths.photo_id
    LEFT JOIN answers ON answers.photo_id = photos.id AND answers.model_id = photos.model_id
    JOIN models ON models.id = coalesce(photos.model_id, paths.model_id)
"""


class StoredPhoto(NamedTuple):
    record: Record
    other_files: list[str]  # its copies and earlier names


class _Names(NamedTuple):
    """The rows of one photo's paths."""

    rows: list[sqlite3.Row]
    main: sqlite3.Row
    station: Station


class Reader:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._rules = cache(self._load_rules)

    def record(self, path_id: int) -> Record:
        row = self._connection.execute(f"{_RECORDS} WHERE paths.id = ?", (path_id,)).fetchone()
        return self._record(row, _station([row]))

    def photos(self) -> Iterator[StoredPhoto]:
        """Each photo once, and each file that failed, in the order in which they were first met."""
        for rows, main, station in _by_photo(self._connection.execute(f"{_RECORDS} ORDER BY first_met, paths.id")):
            record = msgspec.structs.replace(self._record(main, station), received=rows[0]["received"])
            yield StoredPhoto(record, [row["file"] for row in rows if row is not main])

    def visits(self) -> Iterator[Visit]:
        """Camera by camera, in order of time."""
        rows = self._connection.execute("SELECT visit_id FROM photos ORDER BY camera, moment, name")
        return (self.visit(visit_id) for visit_id, _ in itertools.groupby(row["visit_id"] for row in rows))

    def visit(self, visit_id: int) -> Visit:
        query = f"{_RECORDS} WHERE visit_id = ? ORDER BY moment, name, first_met, paths.id"
        photos = list(_by_photo(self._connection.execute(query, (visit_id,))))
        by_rules = defaultdict(list)  # two models' answers cannot be pooled
        for _, row, station in photos:
            by_rules[row["rules_id"]].append((row["file"], self._subjects(row, station)))
        found = [each for rules_id, files in by_rules.items() for each in sightings(files, self._rules(rules_id))]
        station = photos[0].station
        return Visit(
            visit=visit_id,
            camera=station.camera,
            latitude=station.latitude,
            longitude=station.longitude,
            start=_time(photos[0]),
            end=_time(photos[-1]),
            files=len(photos),
            status=min((each.status for each in found), default="empty"),  # identified, before unknown
            sightings=found,
        )

    def _load_rules(self, rules_id: int) -> Rules:
        (text,) = self._connection.execute("SELECT json FROM rules WHERE id = ?", (rules_id,)).fetchone()
        return msgspec.json.decode(text, type=Rules)

    def _subjects(self, row: sqlite3.Row, station: Station) -> list[Subject]:
        subjects = msgspec.json.decode(row["subjects"], type=list[Subject])
        return self._rules(row["rules_id"]).present(subjects, station.ignored)

    def _birds(self, row: sqlite3.Row, station: Station) -> list[Bird]:
        subjects, rules = self._subjects(row, station), self._rules(row["rules_id"])
        if any(subject.seconds is not None for subject in subjects):
            return [*sightings([(row["file"], subjects)], rules)]
        return [rules.bird(subject) for subject in subjects]

    def _record(self, row: sqlite3.Row, station: Station) -> Record:
        failed = row["error"] is not None
        birds = [] if failed else self._birds(row, station)
        return Record(
            file=row["file"],
            camera=station.camera,
            latitude=station.latitude,
            longitude=station.longitude,
            taken=station.true_time(row["taken"]),
            received=row["received"],
            visit=row["visit_id"],
            model=row["model"],
            status="failed" if failed else birds[0].status if birds else "empty",
            species=birds[0].species if birds else None,
            confidence=birds[0].confidence if birds else None,
            error=row["error"],
            birds=birds,
        )


@contextmanager
def open_results(folder: Path) -> Iterator[Reader]:
    if not (folder / DATABASE_NAME).is_file():
        raise MdcmEdgeError(
            f"There are no results in {folder}. Run `mdcm-edge classify` first, or give their folder with --results."
        )
    with open_database(folder) as connection:
        connection.execute("BEGIN")  # one state of the store throughout, whatever `watch` adds meanwhile
        yield Reader(connection)


def _by_photo(rows: Iterable[sqlite3.Row]) -> Iterator[_Names]:
    for _, group in itertools.groupby(rows, key=lambda row: row["first_met"]):
        main, *others = names = list(group)
        if others:
            main = next((row for row in names if os.path.exists(row["location"])), main)
        yield _Names(names, main, _station([main, *names]))


def _station(rows: list[sqlite3.Row]) -> Station:
    if described := next((row["station"] for row in rows if row["station"]), None):
        return msgspec.json.decode(described, type=Station)
    return Station(default_camera(rows[0]["file"], as_text(rows[0]["location"]), rows[0]["serial"]))


def _time(photo: _Names) -> str | None:
    if photo.main["taken"] or photo.main["moment"] == UNDATED:
        return photo.station.true_time(photo.main["taken"])
    return photo.rows[0]["received"]
