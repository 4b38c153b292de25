"""Records and visits as rows of CSV."""

import csv
from collections.abc import Iterable, Sequence
from typing import TextIO

from mdcm_edge.results.reader import StoredPhoto
from mdcm_edge.results.record import Bird, Record, Visit

PHOTO_COLUMNS = (
    *("file", "camera", "taken", "received", "visit", "model", "status", "species", "confidence", "error"),
    *("birds", "best_guess", "common_name", "taxon", "latitude", "longitude"),
)
VISIT_COLUMNS = (
    *("visit", "camera", "start", "end", "files", "status", "species", "confidence", "count", "frames", "file"),
    *("seconds", "best_guess", "common_name", "taxon", "latitude", "longitude"),
)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class PhotoWriter:
    def __init__(self, stream: TextIO, more_columns: Sequence[str] = ()) -> None:
        self._rows = _writer(stream, [*PHOTO_COLUMNS, *more_columns])

    def write(self, record: Record, **more: str) -> None:
        _write(self._rows, record, record.birds[0] if record.birds else None, birds=record.bird_count, **more)


class VisitWriter:
    """A row for each sighting, and one for a visit that has none."""

    def __init__(self, stream: TextIO) -> None:
        self._rows = _writer(stream, VISIT_COLUMNS)

    def write(self, visit: Visit) -> None:
        for sighting in visit.sightings:
            _write(self._rows, visit, sighting, status=sighting.status)
        if not visit.sightings:
            _write(self._rows, visit, None)


def write_photos(photos: Iterable[StoredPhoto], stream: TextIO) -> int:
    """Gives their number."""
    writer = PhotoWriter(stream, ["other_files"])
    count = 0
    for photo in photos:
        writer.write(photo.record, other_files=" | ".join(photo.other_files))
        count += 1
    return count


def write_visits(visits: Iterable[Visit], stream: TextIO) -> int:
    """Gives their number."""
    writer = VisitWriter(stream)
    count = 0
    for visit in visits:
        writer.write(visit)
        count += 1
    return count


def _writer(stream: TextIO, columns: Sequence[str]) -> "csv.DictWriter[str]":
    rows = csv.DictWriter(stream, columns)
    rows.writeheader()
    return rows


def _write(rows: "csv.DictWriter[str]", whole: Record | Visit, bird: Bird | None, **given: object) -> None:
    """Each cell is the first there is of: what is given, the field of the whole, and the field of the bird."""
    given["best_guess"] = bird.top[0][0] if bird else None
    cells = {name: given.get(name, getattr(whole, name, getattr(bird, name, None))) for name in rows.fieldnames}
    rows.writerow({name: _never_a_formula(cell) for name, cell in cells.items()})


def _never_a_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell
