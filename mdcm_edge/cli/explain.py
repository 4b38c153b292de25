from pathlib import Path
from typing import Any

import click

from mdcm_edge.cli import options
from mdcm_edge.cli.tables import print_table
from mdcm_edge.cli.terminal import printable, say
from mdcm_edge.errors import MdcmEdgeError
from mdcm_edge.files import written_whole


@click.command()
@click.argument("photo", type=options.UNCHECKED_PATH)
@options.recognizer_options
@click.option("--out", type=options.UNCHECKED_PATH, help="The PNG or JPEG to write.  [default: ./NAME-explained.png]")
def explain(photo: Path, out: Path | None, **recognizer: Any) -> None:
    """Draw how one photo is judged.

    It shows the boxes, the tokens that each stage selected, and each stage's vote.

    \b
    mdcm-edge explain IMG_0001.JPG
    """
    from mdcm_edge.media.picture import UnreadablePhoto, decode, read_photo
    from mdcm_edge.recognition import explanation

    out = out or Path(f"{photo.stem}-explained.png")
    try:
        picture = decode(read_photo(photo))
    except UnreadablePhoto as error:
        raise MdcmEdgeError(f"Cannot explain {photo}: {error}.") from error
    if out.suffix.lower() not in (".png", ".jpg", ".jpeg") or out.is_dir() or (out.exists() and out.samefile(photo)):
        raise MdcmEdgeError(f"Cannot draw into {out}. Give --out a new name that ends in .png or .jpg.")

    explained = explanation.explain(options.open_recognizer(**recognizer), picture)
    with written_whole(out) as path:
        explanation.draw(picture, explained).save(path)
    for number, (bird, stages) in enumerate(explained, start=1):
        click.echo(printable(f"{number}. {explanation.headline(bird)}"))
        votes = [
            (n, stage.vote[0][0], f"{stage.vote[0][1]:.2f}", stage.cells.sum()) for n, stage in enumerate(stages, 1)
        ]
        print_table(["Stage", "Vote", "Probability", "Cells"], votes, text_columns=2)
    say(f"Wrote {out}." if explained else f"Found nothing. Wrote {out}.")
