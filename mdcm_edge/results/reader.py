"""Reading records out of the store."""

import itertools
import os
import sqlite3
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from mdcm_edge.errors import MdcmEdgeError
from mdcm_edge.files import as_text
from mdcm_edge.results.database import DATABASE_NAME, open_database
from mdcm_edge.results.record import Record, Rules, Subject, camera_folder

_RECORDS = """
    SELECT paths.*, taken, serial, subjects, model, rules,
           coalesce((SELECT min(id) FROM paths AS same WHERE same.photo_id = paths.photo_id), paths.id) AS first_met
    FROM paths
    LEFT JOIN photos ON photos.id = paths.photo_id
    LEFT JOIN answers ON answers.photo_id = photos.id AND answers.model_id = photos.model_id
    JOIN models ON models.id = coalesce(photos.model_id, paths.model_id)
"""


class StoredPhoto(NamedTuple):
    record: Record
    other_files: list[str]  # its copies and earlier names


def record_of_path(connection: sqlite3.Connection, path_id: int) -> Record:
    return _record(connection.execute(f"{_RECORDS} WHERE paths.id = ?", (path_id,)).fetchone())


def stored_photos(folder: Path) -> Iterator[StoredPhoto]:
    """Each photo once, and each file that failed, in the order in which they were first met."""
    if not (folder / DATABASE_NAME).is_file():
        raise MdcmEdgeError(
            f"There are no results in {folder}. Run `mdcm-edge classify` first, or give their folder with --results."
        )
    return _stored_photos(folder)


def _stored_photos(folder: Path) -> Iterator[StoredPhoto]:
    with open_database(folder) as connection:
        rows = connection.execute(f"{_RECORDS} ORDER BY first_met, paths.id")
        for _, group in itertools.groupby(rows, key=lambda row: row["first_met"]):
            main, *others = names = list(group)
            if others:
                main = next((row for row in names if os.path.exists(row["location"])), main)
            record = _record(main)
            named_camera = next((row["camera"] for row in [main, *names] if row["camera"]), record.camera)
            yield StoredPhoto(
                msgspec.structs.replace(record, camera=named_camera, received=names[0]["received"]),
                [row["file"] for row in names if row is not main],
            )


@lru_cache(maxsize=16)
def _rules(text: str) -> Rules:
    return msgspec.json.decode(text, type=Rules)


def _record(row: sqlite3.Row) -> Record:
    failed = row["error"] is not None
    birds = [] if failed else _rules(row["rules"]).birds(msgspec.json.decode(row["subjects"], type=list[Subject]))
    return Record(
        file=row["file"],
        camera=row["camera"] or row["serial"] or camera_folder(row["file"]) or camera_folder(as_text(row["location"])),
        taken=row["taken"],
        received=row["received"],
        model=row["model"],
        status="failed" if failed else birds[0].status if birds else "empty",
        species=birds[0].species if birds else None,
        confidence=birds[0].confidence if birds else None,
        error=row["error"],
        birds=birds,
    )
