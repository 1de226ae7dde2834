"""`scan`, `reanalyse` and `demo`."""

import signal
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flakescope.app.cli.output import command_line, print_json, print_rows, say
from flakescope.app.cli.root import (
    DEFAULT_LAB,
    Device,
    DeviceOption,
    Format,
    FormatOption,
    LabOption,
    LayersOption,
    OxideOption,
    PixelOption,
    SeedOption,
    ThicknessOption,
    app,
)
from flakescope.core.errors import FlakescopeError

if TYPE_CHECKING:
    from flakescope.app.lab import Lab
    from flakescope.app.scan.report import Report

INTERRUPTED = 130
LOG_LINE_S = 10
DEMO_FLAKES = 5


def _flag(name: str, help: str) -> typer.models.OptionInfo:
    return typer.Option(name, help=help)


@app.command()
def scan(
    source: Annotated[Path | None, typer.Argument(metavar="[CONFIG.yaml | FOLDER]", show_default=False)] = None,
    overview: Annotated[bool, _flag("--overview", "Only take the overview, and number the chips in it.")] = False,
    resume: Annotated[bool, _flag("--resume", "Go on with the lab's unfinished or paused scan.")] = False,
    pause: Annotated[bool, _flag("--pause", "Make the running scan stand still.")] = False,
    stop: Annotated[bool, _flag("--stop", "End the running scan and free the rig.")] = False,
    status: Annotated[bool, _flag("--status", "Say how the latest scan is doing, or how it went.")] = False,
    scan_id: Annotated[int | None, typer.Option("--id", min=1, help="Which scan these four mean.")] = None,
    material: Annotated[str | None, typer.Option(help="For a folder, like the options below it.")] = None,
    chip: Annotated[str | None, typer.Option(help="The chip's label; by default, the folder's name.")] = None,
    oxide_nm: OxideOption = None,
    pixel_um: PixelOption = None,
    layers: LayersOption = None,
    thickness_nm: ThicknessOption = None,
    positions: Annotated[Path | None, typer.Option(metavar="CSV", help="Columns file, x_um and y_um.")] = None,
    lab: LabOption = DEFAULT_LAB,
    format: FormatOption = Format.table,
) -> None:
    """Find the flakes on a holder of chips, or in a folder of pictures of one chip."""
    from flakescope.app.lab import Lab
    from flakescope.app.scan.config import Config, FolderConfig, RigConfig, load_config

    if sum((source is not None, resume, pause, stop, status)) != 1 or (source and scan_id) or (overview and not source):
        raise FlakescopeError("give a config or a folder, or one of --resume, --pause, --stop and --status")
    facts = {"material": material, "label": chip, "oxide_nm": oxide_nm, "layers": layers, "thickness_nm": thickness_nm}
    config: Config
    if source and source.expanduser().is_dir():
        config = FolderConfig.check({"pictures": source, "chip": facts, "pixel_um": pixel_um, "positions": positions})
        config = config.anchored(Path())
    elif any(value is not None for value in (*facts.values(), pixel_um, positions)):
        raise FlakescopeError(f"--material and the options below it are for a folder, and {source} is not one")
    elif source:
        config = load_config(source)
    else:
        with Lab(lab) as opened:
            return _steer(opened, scan_id, resume, pause, stop, format)
    if overview:
        if not isinstance(config, RigConfig):
            raise FlakescopeError("only a rig can take an overview")
        config = config.overview_only()
    from flakescope.app.scan.run import begin

    config.check_ahead()
    with Lab(lab, create=True) as opened:
        _print(opened, _run(opened, begin(opened, config)), format)


@app.command()
def reanalyse(
    chip: Annotated[list[str] | None, typer.Option(help="Only this chip; may be repeated.")] = None,
    material: Annotated[str | None, typer.Option(help="Only chips of this material.")] = None,
    again: Annotated[bool, _flag("--again", "Also the tiles that this model has already analysed.")] = False,
    model: Annotated[Path | None, typer.Option(metavar="DIR", help="In place of the lab's current model.")] = None,
    engine: Annotated[str | None, typer.Option(help="In place of the one that each chip was scanned with.")] = None,
    device: DeviceOption = Device.auto,
    workers: Annotated[int, typer.Option(min=0, help="How many to start on this computer.")] = 1,
    listen: Annotated[str | None, typer.Option(metavar="tcp://HOST:PORT", help="Where others can join.")] = None,
    keys: Annotated[Path | None, typer.Option(metavar="FILE", help="scanner.key, for other computers.")] = None,
    lab: LabOption = DEFAULT_LAB,
    format: FormatOption = Format.table,
) -> None:
    """Analyse stored tiles with the lab's current model. Flake ids, and all that people entered, are kept."""
    from flakescope.app.lab import Lab
    from flakescope.app.scan.config import ReanalysisConfig
    from flakescope.app.scan.run import begin
    from flakescope.core.model import Model

    crew = {"local": workers, "device": device.value, "listen": listen, "keys": keys}
    chosen = {"chips": chip or [], "material": material, "again": again}
    config = ReanalysisConfig.check(chosen | {"engine": engine, "workers": crew})
    with Lab(lab) as opened:
        _print(opened, _run(opened, begin(opened, config, Model(model) if model else None)), format)


@app.command()
def demo(seed: SeedOption = 0, lab: LabOption = DEFAULT_LAB, format: FormatOption = Format.table) -> None:
    """Scan two simulated chips from end to end, and print the best flakes."""
    from flakescope.app.demo import RECIPE, prepare_demo
    from flakescope.app.lab import Lab
    from flakescope.app.scan.run import begin

    with Lab(lab, create=True) as opened:
        report = _run(opened, begin(opened, prepare_demo(opened, seed, say)))
        say(_summary(opened, report) + "\n")
        flakes = [flake for chip in report.chips for flake in opened.flakes(chip=chip.label, limit=DEMO_FLAKES)]
    columns = ["id", "chip", "material", "layers", "thickness_nm", "area_um2", "x_um", "y_um"]
    print_rows([flake.model_dump(mode="json") for flake in flakes], format, columns)
    sys.stdout.flush()
    say("\nThese chips are simulated: scan real ones in another folder, or first `flakescope chip delete` these.")
    say(f"Plan a stack:    {command_line('stack', 'plan', RECIPE, lab=lab)}")
    say(f"Browse the lab:  {command_line('serve', lab=lab)}")


def _steer(lab: "Lab", scan_id: int | None, resume: bool, pause: bool, stop: bool, format: Format) -> None:
    from flakescope.app.scan import control

    if resume:
        scan_id = scan_id or control.unfinished(lab)
        if control.report_of(lab, scan_id).state == "paused" and control.is_alive(lab, scan_id):
            control.carry_on(lab, scan_id)
            return say(f"Scan {scan_id} goes on.")
        return _print(lab, _run(lab, scan_id), format)
    scan_id = scan_id or control.latest(lab)
    if pause:
        control.pause(lab, scan_id)
        say(f"Scan {scan_id} will stand still until `{command_line('scan', '--resume', lab=lab.folder)}`.")
    elif stop:
        control.stop(lab, scan_id)
        say(f"Scan {scan_id} will stop.")
    else:
        _print(lab, control.report_of(lab, scan_id), format)


def _run(lab: "Lab", scan_id: int) -> "Report":
    """Run with progress on stderr. A scan that does not finish ends the command."""
    from flakescope.app.scan.run import run

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    report = run(lab, scan_id, _Progress())
    if report.state == "finished":
        return report
    advice = ""
    if report.chips or report.state == "interrupted":
        resume = command_line("scan", "--resume", "--id", scan_id, lab=lab.folder)
        advice = f"\nWhat was done is kept. To go on: {resume}"
    if report.state == "interrupted":
        say(report.summary() + advice)
        raise typer.Exit(INTERRUPTED)
    raise FlakescopeError((report.summary() if report.chips else report.reason) + advice)


class _Progress:
    """One line that changes on a terminal; in a log, a new line now and then."""

    def __init__(self) -> None:
        self._shown = ("", "")
        self._shown_s = 0.0
        self._address: str | None = None

    def __call__(self, report: "Report") -> None:
        line = report.progress_line() if report.activity else ""
        if report.address and report.address != self._address:
            self._address = report.address
            say(f"\rScan {report.scan}. Workers can join it with `flakescope worker --connect {report.address}`.")
        if sys.stderr.isatty():
            print(f"\r{line[:79]:79}\r", end="", file=sys.stderr, flush=True)
        elif line and ((report.state, report.activity) != self._shown or time.monotonic() > self._shown_s + LOG_LINE_S):
            self._shown, self._shown_s = (report.state, report.activity), time.monotonic()
            say(line)


def _print(lab: "Lab", report: "Report", format: Format) -> None:
    if format == Format.json:
        print_json(report.model_dump(mode="json"))
    elif format == Format.csv:
        print_rows([chip.model_dump() for chip in report.chips], format)
    else:
        print(_summary(lab, report))


def _summary(lab: "Lab", report: "Report") -> str:
    pictures = [("Overview", report.overview), *((f"Map of {chip.label}", chip.map) for chip in report.chips)]
    pictures.append(("Best flakes", report.contact_sheet))
    return "\n".join([report.summary(), *(f"{name}: {lab.folder / path}" for name, path in pictures if path)])
