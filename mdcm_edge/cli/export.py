import sys
from pathlib import Path
from typing import TextIO

import click

from mdcm_edge.cli import options
from mdcm_edge.cli.terminal import say
from mdcm_edge.errors import MdcmEdgeError
from mdcm_edge.files import written_whole


@click.command()
@options.results_option
@click.option("--to", type=click.Choice(["csv"]), required=True, expose_value=False, help="The format.")
@options.by_option
@click.option("--out", type=options.UNCHECKED_PATH, help="The file to write, in place of standard output.")
def export(results: Path, by: str, out: Path | None) -> None:
    """Write out the stored results, by photo or by visit.

    \b
    mdcm-edge export --to csv --out birds.csv
    """
    from mdcm_edge.results.database import DATABASE_NAME
    from mdcm_edge.results.reader import open_results
    from mdcm_edge.results.spreadsheet import write_photos, write_visits

    with open_results(results) as reader:

        def write(stream: TextIO) -> int:
            return write_visits(reader.visits(), stream) if by == "visit" else write_photos(reader.photos(), stream)

        if out is None or str(out) == "-":
            write(sys.stdout)
            return
        if out.exists() and (not out.is_file() or out.name.startswith(DATABASE_NAME)):
            raise MdcmEdgeError(f"{out} cannot be replaced by the export. Give --out a file name, such as birds.csv.")
        with written_whole(out.resolve()) as path, path.open("w", encoding="utf-8", newline="") as file:
            count = write(file)
    say(f"Wrote {count} {by}{'' if count == 1 else 's'} to {out}.")
