"""The record as a row of CSV."""

import csv
from collections.abc import Iterable, Sequence
from typing import TextIO

from mdcm_edge.results.reader import StoredPhoto
from mdcm_edge.results.record import Record

COLUMNS = (
    *("file", "camera", "taken", "received", "visit", "model", "status", "species", "confidence", "error"),
    *("birds", "best_guess"),
)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class CsvWriter:
    def __init__(self, stream: TextIO, more_columns: Sequence[str] = ()) -> None:
        self._rows = csv.writer(stream)
        self._rows.writerow([*COLUMNS, *more_columns])

    def write(self, record: Record, *more: str) -> None:
        derived = {"birds": len(record.birds), "best_guess": record.birds[0].top[0][0] if record.birds else None}
        cells = [derived[column] if column in derived else getattr(record, column) for column in COLUMNS]
        self._rows.writerow(map(_never_a_formula, [*cells, *more]))


def write_photos(photos: Iterable[StoredPhoto], stream: TextIO) -> int:
    """Write a row per photo, and give their number."""
    writer = CsvWriter(stream, ["other_files"])
    count = 0
    for photo in photos:
        writer.write(photo.record, " | ".join(photo.other_files))
        count += 1
    return count


def _never_a_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell
