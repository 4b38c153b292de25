"""Printing records as they come."""

import json
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import click

from mdcm_edge.cli.terminal import printable, say

if TYPE_CHECKING:
    from mdcm_edge.model.labels import Label
    from mdcm_edge.results.record import Record

Printer = Callable[["Record"], None]

_COLOURS = {"identified": "green", "unknown": "yellow", "failed": "red"}
_WIDEST_SPECIES = 40


def print_records(records: Iterable["Record"], output_format: str, labels: list["Label"]) -> None:
    """Print each record, and then a count of them."""
    printers = {"table": lambda: _table(labels), "jsonl": lambda: _json_line, "csv": _csv}
    printer: Printer | None = None
    statuses: Counter[str] = Counter()
    start = time.monotonic()
    for record in records:
        printer = printer or printers[output_format]()  # no header above an error
        printer(record)
        sys.stdout.flush()
        statuses[record.status] += 1
    counts = "".join(f", {count} {status}" for status, count in statuses.most_common())
    say(f"{statuses.total()} photo{'' if statuses.total() == 1 else 's'} in {time.monotonic() - start:.1f} s{counts}.")


def _json_line(record: "Record") -> None:
    sys.stdout.write(json.dumps(record.as_dict()) + "\n")


def _csv() -> Printer:
    from mdcm_edge.results.spreadsheet import CsvWriter

    return CsvWriter(sys.stdout).write


def _table(labels: list["Label"]) -> Printer:
    """Fixed widths, with the file last, so that rows can be printed one at a time and none is cut."""
    width = min(_WIDEST_SPECIES, max(len("Species"), *(len(label.name) + len("()") for label in labels)))
    click.secho(f"{'Status':<10}  {'Species':<{width}}  Confidence  File", bold=True)

    def print_row(record: "Record") -> None:
        species = record.species or (f"({record.birds[0].top[0][0]})" if record.birds else "")
        confidence = "" if record.confidence is None else f"{record.confidence:.2f}"
        file = f"{record.file}: {record.error}" if record.error else record.file
        status = click.style(f"{record.status:<10}", fg=_COLOURS.get(record.status))
        click.echo(f"{status}  {printable(species):<{width}}  {confidence:>10}  {printable(file)}")

    return print_row
