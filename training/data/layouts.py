"""Telling a data folder's layout from its contents."""

from pathlib import Path

from mdcm_edge.errors import MdcmEdgeError
from mdcm_edge.training.data.cub import find_cub, read_cub
from mdcm_edge.training.data.dataset import Dataset
from mdcm_edge.training.data.folders import read_folders


def read_dataset(folder: Path) -> Dataset:
    if folder.is_dir():
        cub = find_cub(folder)
        dataset = read_cub(cub) if cub else read_folders(folder)
        if dataset.training or dataset.test:
            return dataset
    raise MdcmEdgeError(
        f"There are no labelled photos in {folder}. Make a folder for each species in it, such as "
        f"{folder / 'robin'} and {folder / 'wren'}, or give another folder."
    )
