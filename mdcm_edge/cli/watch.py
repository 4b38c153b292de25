import signal
import threading
from pathlib import Path
from typing import Any

import click

from mdcm_edge.cli import options
from mdcm_edge.cli.records import print_records
from mdcm_edge.cli.terminal import say
from mdcm_edge.media.arrivals import DEFAULT_PATIENCE


@click.command()
@click.argument("folders", nargs=-1, required=True, metavar="FOLDER...")
@options.recognizer_options
@options.results_option
@options.format_option("table", "jsonl")
@options.camera_option
@options.site_option
@click.option(
    "--patience",
    type=click.FloatRange(min=0),
    default=DEFAULT_PATIENCE,
    metavar="SECONDS",
    help="How long a half-written file may stay unchanged before it counts as failed.",
)
def watch(
    folders: tuple[str, ...],
    results: Path,
    output_format: str,
    camera: str | None,
    patience: float,
    **recognizer_options: Any,
) -> None:
    """Classify a folder, then each photo or video that arrives in it.

    Photos that are already in the results are not printed again. Ctrl-C stops it.

    \b
    mdcm-edge watch /camera/feed
    """
    stop = threading.Event()
    recognizer = options.open_recognizer(**recognizer_options)
    records = recognizer.watch(folders, results, camera, patience, stop)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    say(f"Watching {', '.join(folders)}. Ctrl-C stops.")
    print_records(records, output_format, recognizer.model.card.labels)
