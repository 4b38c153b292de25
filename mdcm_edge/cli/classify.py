import sys
from pathlib import Path

import click

from mdcm_edge.cli import options
from mdcm_edge.cli.records import print_records
from mdcm_edge.cli.terminal import track
from mdcm_edge.errors import MdcmEdgeError


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@options.model_option
@options.results_option
@options.format_option("table", "jsonl", "csv")
@options.camera_option
@options.engine_option
def classify(
    paths: tuple[str, ...], model: Path, results: Path, output_format: str, camera: str | None, engine: str | None
) -> None:
    """Name the birds in photos and folders of photos.

    Answers are stored as they come, so the same command again resumes.

    \b
    mdcm-edge classify /media/card --format csv > birds.csv
    """
    from mdcm_edge.media.scan import find_photos

    files = list(find_photos(paths))
    if not files:
        raise MdcmEdgeError(f"There are no photos in {', '.join(paths)}. Give JPEG, PNG, WebP, TIFF or BMP files.")
    recognizer = options.open_recognizer(model, engine)
    records = recognizer.classify_files(files, results, camera)
    if not sys.stdout.isatty():  # on a terminal, the rows show the progress
        records = track(records, "Classifying", len(files))
    print_records(records, output_format, recognizer.model.card.labels)
