import json
import shutil
import subprocess
import sys

import pytest
from click.testing import CliRunner
from hypothesis import settings

from helpers import edit_json
from mdcm_edge.cli import main
from mdcm_edge.training.data.drawn import draw_dataset

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


class Cli:
    """The real command line, in this process for speed. An exception that reached the user would fail the test."""

    def __call__(self, *arguments, status=0):
        result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def error(self, *arguments):
        """The one message of a command that cannot run."""
        lines = self(*arguments, status=1).stderr.splitlines()
        assert [line for line in lines if line.startswith("Error: ")] == lines[-1:]
        return lines[-1]

    def records(self, *arguments):
        return [json.loads(line) for line in self("classify", "--format", "jsonl", *arguments).stdout.splitlines()]

    def visits(self, *arguments):
        return self.records("--by", "visit", *arguments)


@pytest.fixture(scope="session")
def cli():
    return Cli()


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def birds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("birds")
    draw_dataset(folder, training=20, test=5)
    return folder


@pytest.fixture(scope="session")
def trained(cli, birds, tmp_path_factory):
    """A tiny model with no engine. Not to be changed."""
    folder = tmp_path_factory.mktemp("trained") / "model"
    cli("train", birds, "--model", folder, "--preset", "tiny", "--check-views", 120)
    return folder


@pytest.fixture
def model(trained, tmp_path):
    """A copy of the tiny model, in the default place. Its threshold is lowered, so that no test sits at its edge."""
    folder = shutil.copytree(trained, tmp_path / "model")
    edit_json(folder / "model.json", thresholds={"identified": 0.5})
    return folder


@pytest.fixture
def photos(birds, tmp_path):
    """Twenty photos that the model has not seen, in ./photos, a folder per species."""
    return shutil.copytree(birds / "test", tmp_path / "photos").relative_to(tmp_path)


@pytest.fixture
def launch():
    """Start the command as a process of its own. Packages named in `without` cannot be imported there."""
    processes = []

    def start(*arguments, without=("torch", "timm", "onnxscript", "safetensors")):
        program = f"import sys; sys.modules.update(dict.fromkeys({without})); from mdcm_edge.cli import main; main()"
        command = [sys.executable, "-c", program, *map(str, arguments)]
        processes.append(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8"))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()
