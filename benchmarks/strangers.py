"""Train on three quarters of the species, and show the model all of them: `python benchmarks/strangers.py DATA [SEED]`.

The strangers are the last quarter by name, which in CUB is mostly whole families. With a seed they are drawn at random,
so that most have a close relative among the known.
"""

import random
import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import MDCM_EDGE, measure

from mdcm_edge import Recognizer
from mdcm_edge.training.data.layouts import read_dataset


def auroc(known: np.ndarray, strangers: np.ndarray) -> float:
    return float((np.sign(known[:, None] - strangers).mean() + 1) / 2)


def main(data: Path, seed: str | None, folder: Path) -> None:
    dataset = read_dataset(data)
    species = (
        dataset.classes if seed is None else random.Random(int(seed)).sample(dataset.classes, len(dataset.classes))
    )
    taught = set(species[: len(species) * 3 // 4])
    for number, photo in enumerate(dataset.training):
        if photo.label in taught:
            (folder / "data" / photo.label).mkdir(parents=True, exist_ok=True)
            (folder / "data" / photo.label / f"{number}{Path(photo.file).suffix}").symlink_to(photo.file)
    measure(MDCM_EDGE, "train", folder=folder)
    measure(MDCM_EDGE, "build-engine", "--int8", "--target", "cpu", folder=folder)

    records = list(Recognizer(folder / "model").classify(photo.file for photo in dataset.test))
    is_known = np.array([photo.label in taught for photo in dataset.test])
    named = np.array([record.status == "identified" for record in records])
    for field in ("confidence", "known"):
        scores = np.array([getattr(record.birds[0], field) if record.birds else 0 for record in records])
        print(f"AUROC of `{field}`: {auroc(scores[is_known], scores[~is_known]):.3f}")
    print(f"Named: {named[is_known].mean():.1%} of known birds and {named[~is_known].mean():.1%} of strangers")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]).resolve(), sys.argv[2] if sys.argv[2:] else None, Path(scratch))
