"""Timing a whole process, start-up included. For Linux."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

MDCM_EDGE = Path(sys.executable).with_name("mdcm-edge")


class Measurement(NamedTuple):
    seconds: float
    peak_megabytes: float
    output: str


def measure(*command: object, folder: Path, stop_after_lines: int | None = None) -> Measurement:
    start = time.perf_counter()
    process = subprocess.Popen([str(part) for part in command], cwd=folder, stdout=subprocess.PIPE, encoding="utf-8")
    assert process.stdout
    lines = []
    for line in process.stdout:
        lines.append(line)
        if len(lines) == stop_after_lines:
            process.terminate()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Measurement(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6, "".join(lines))
