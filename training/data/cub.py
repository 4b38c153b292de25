"""CUB-200-2011 in its own layout."""

from pathlib import Path

from mdcm_edge.errors import MdcmEdgeError
from mdcm_edge.model.labels import LabelledPhoto
from mdcm_edge.training.data.dataset import Dataset

ARCHIVE_FOLDER = "CUB_200_2011"
CREDIT = "CUB-200-2011 (Wah, Branson, Welinder, Perona and Belongie, 2011): non-commercial research and education only"


def find_cub(folder: Path) -> Path | None:
    candidates = (folder, folder / ARCHIVE_FOLDER)
    tables = ("images.txt", "image_class_labels.txt", "train_test_split.txt")
    return next((root for root in candidates if any((root / table).is_file() for table in tables)), None)


def read_cub(root: Path) -> Dataset:
    names, classes, labels, parts = (
        _read_table(root / f"{table}.txt") for table in ("images", "classes", "image_class_labels", "train_test_split")
    )
    photos: dict[str, list[LabelledPhoto]] = {"1": [], "0": []}
    for image, name in names.items():
        try:
            photos[parts[image]].append(LabelledPhoto(str(root / "images" / name), classes[labels[image]]))
        except KeyError as error:
            raise MdcmEdgeError(
                f"The tables in {root} give image {image} ({name}) no valid class or split. Unpack CUB again."
            ) from error
    return Dataset(sorted({photo.label for photo in photos["1"]}), photos["1"], photos["0"], CREDIT)


def _read_table(path: Path) -> dict[str, str]:
    try:
        return dict(line.strip().split(maxsplit=1) for line in path.read_text("utf-8-sig").splitlines() if line.strip())
    except (OSError, ValueError) as error:
        raise MdcmEdgeError(
            f"{path} must be UTF-8 text with an id, a space and a value on each line ({error}). Unpack CUB again."
        ) from error
