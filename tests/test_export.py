from pathlib import Path

import pytest

from helpers import csv_rows, write
from mdcm_edge.results.spreadsheet import PhotoWriter


@pytest.fixture
def classified(cli, model, photos):
    write(photos / "broken.jpg", b"")
    return csv_rows(cli("classify", photos, "--format", "csv").stdout)


def test_the_export_holds_what_was_printed_and_needs_no_model(cli, model, classified):
    model.rename("gone")
    cli("export", "--to", "csv", "--out", "tables/birds.csv")
    assert csv_rows(Path("tables/birds.csv").read_text("utf-8")) == [row | {"other_files": ""} for row in classified]


def test_a_failed_export_leaves_the_old_file(cli, classified, monkeypatch):
    def full_disk(*_, **__):
        raise OSError(28, "No space left on device")

    old = write(Path("tables/birds.csv"), b"last week's table")
    monkeypatch.setattr(PhotoWriter, "write", full_disk)
    assert "Free some space" in cli.error("export", "--to", "csv", "--out", old)
    assert (list(old.parent.iterdir()), old.read_bytes()) == ([old], b"last week's table")


@pytest.mark.parametrize("out", ["results", "results/results.sqlite"])
def test_the_export_never_replaces_the_store(cli, classified, out):
    assert "Give --out a file name" in cli.error("export", "--to", "csv", "--out", out)


def test_no_results(cli):
    assert "Run `mdcm-edge classify` first" in cli.error("export", "--to", "csv")
    assert not Path("results").exists()
