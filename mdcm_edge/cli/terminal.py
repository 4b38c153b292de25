"""Messages and progress, on standard error."""

import logging
import sys
import time
import warnings
from collections.abc import Iterable, Iterator
from datetime import timedelta

import click

from mdcm_edge.progress import Item

SECONDS_BETWEEN_LINES = 20


def printable(text: str) -> str:
    """Spell out control characters, so that a file's name cannot steer the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def say(message: str) -> None:
    click.echo(printable(message), file=sys.stderr)  # looked up now, since a progress bar stands in for it


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(f"Warning: {record.getMessage()}" if record.levelno >= logging.WARNING else record.getMessage())


def show_messages() -> None:
    logger = logging.getLogger("mdcm_edge")
    logger.handlers = [_Messages()]
    logger.setLevel(logging.INFO)
    logger.propagate = False
    warnings.filterwarnings("ignore", module="PIL")  # damaged EXIF counts as absent, and we limit sizes ourselves


def track(items: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    """Show progress with the time left: a bar on a terminal, and now and then a line in a log."""
    return (_with_bar if sys.stderr.isatty() else track_in_lines)(items, description, total)


def _with_bar(items: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    from rich import progress
    from rich.console import Console

    columns = (
        f"{description:<22}",
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    )
    with progress.Progress(*columns, console=Console(stderr=True), redirect_stdout=False, refresh_per_second=4) as bar:
        yield from bar.track(items, total=total)


def track_in_lines(items: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    start = last_line = time.monotonic()
    for done, item in enumerate(items, start=1):
        yield item
        now = time.monotonic()
        if now - last_line >= SECONDS_BETWEEN_LINES and done < total:
            left = timedelta(seconds=round((now - start) / done * (total - done)))
            say(f"{description}: {done} of {total}, {left} left")
            last_line = now
