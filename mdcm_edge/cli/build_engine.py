from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from mdcm_edge.cli import options
from mdcm_edge.cli.tables import print_table
from mdcm_edge.cli.terminal import say, track

if TYPE_CHECKING:
    from mdcm_edge.backends.engines import Target
    from mdcm_edge.backends.gate import GateReport


@click.command("build-engine")
@options.model_option
@click.option("--int8", is_flag=True, help="Quantise. Without it, an engine is FP32 on the CPU and FP16 in TensorRT.")
@click.option(
    "--target",
    type=click.Choice(["auto", "cpu", "tensorrt", "tensorrt-rtx"]),
    default="auto",
    help="What to build for. auto takes TensorRT where it can run, and otherwise the CPU.",
)
@click.option(
    "--max-loss",
    type=click.FloatRange(0, 100),
    default=1.0,
    metavar="POINTS",
    help="How much top-1 accuracy the engine may lose against FP32.",
)
def build_engine(model: Path, int8: bool, target: "Target | Literal['auto']", max_loss: float) -> None:
    """Build a fast engine, checked against FP32.

    One that loses too much is not installed. Needs only the model folder: no PyTorch and no photos.

    \b
    mdcm-edge build-engine --int8
    """
    from mdcm_edge.deploy import build
    from mdcm_edge.model.folder import ModelFolder

    folder = ModelFolder.open(model)
    try:
        engine = build.build_engine(
            folder, build.choose_target() if target == "auto" else target, int8, max_loss, track
        )
    except build.EngineRefused as refusal:
        _print_report(refusal.report)
        raise
    _print_report(engine.gate)
    if engine.checked_on:
        say(f"Installed the engine {engine.name}. It takes {engine.milliseconds:.1f} ms a photo here.")
    else:
        say(f"Installed the engine {engine.name}. Only its graph could be checked here; it is checked on first use.")


def _print_report(report: "GateReport") -> None:
    print_table(
        ["Check", "Views", "FP32 right", "Engine right", "Changed", "Of them confident"],
        [
            (name, tally.views, tally.right_fp32, tally.right_engine, tally.changed, tally.confident_changed)
            for name, tally in (("colour", report.colour), ("infrared", report.infrared))
        ],
    )
