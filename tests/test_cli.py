import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import csv_rows
from mdcm_edge.cli import main

ROOT = Path(__file__).parents[1]


def test_the_field_commands_work_as_typed_without_pytorch(launch, model, photos):
    def run(*arguments):
        process = launch(*arguments)
        output, messages = process.communicate(timeout=200)
        assert process.returncode == 0, messages
        return output, messages

    assert "Installed the engine cpu-int8" in run("build-engine", "--int8", "--target", "cpu")[1]
    assert "Using the engine cpu-int8" in run("classify", photos)[1]
    assert json.loads(run("evaluate", photos, "--format", "json")[0])["top1"] >= 0.9
    assert len(csv_rows(run("export", "--to", "csv")[0])) == 20


@pytest.mark.parametrize("command", [[], *([name] for name in main.commands)])
def test_help_needs_no_heavy_library(launch, command):
    process = launch(*command, "--help", without=("numpy", "onnxruntime", "onnx", "cv2", "PIL", "torch"))
    output, messages = process.communicate(timeout=60)
    assert (process.returncode, messages) == (0, "")
    assert "mdcm-edge" in output


def test_training_without_its_extra_gives_the_install_line(launch, birds):
    process = launch("train", birds)
    messages = process.communicate(timeout=60)[1]
    assert process.returncode == 1
    assert messages.count("\n") == 1
    assert 'pip install "mdcm-edge[train]"' in messages


@pytest.mark.parametrize("call", ["classify", "export", "export --to pdf", "train --epochs -1", "fly"])
def test_a_wrong_call_exits_2(cli, call):
    assert "Usage:" in cli(*call.split(), status=2).stderr


def test_a_closed_pipe_ends_the_command_quietly(launch, model, photos):
    process = launch("classify", photos)
    process.stdout.close()
    assert "Error" not in process.stderr.read()


def test_telemetry_is_off_before_any_dependency_loads():
    switches = ("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY")
    program = f"import mdcm_edge, os, sys; print(*map(os.getenv, {switches}), 'onnxruntime' in sys.modules)"
    environment = {name: value for name, value in os.environ.items() if name not in switches}
    assert subprocess.check_output([sys.executable, "-c", program], env=environment, text=True) == "1 1 False\n"


@pytest.mark.parametrize("name", main.commands)
def test_every_option_is_documented(name):
    page = (ROOT / "docs" / "commands.md").read_text("utf-8")
    shared = re.search(r"^## Shared options\n(.*?)^## ", page, re.M | re.S)[1]
    section = re.search(rf"^## {name}\n(.*?)(^## |\Z)", page, re.M | re.S)[1]
    flags = [flag for option in main.commands[name].params for flag in option.opts if flag.startswith("--")]
    assert [flag for flag in flags if f"`{flag}" not in shared + section] == []


def test_classifying_starts_without_the_libraries_that_only_building_needs(cli, launch, model, photos):
    cli("build-engine", "--int8", "--target", "cpu")
    process = launch("classify", photos, without=("onnx", "torch", "watchdog"))
    assert "20 files" in process.communicate(timeout=60)[1]
