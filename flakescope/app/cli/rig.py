"""`init`, `doctor` and `calibrate`."""

import textwrap
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from flakescope.app.cli.output import print_rows, say
from flakescope.app.cli.root import DEFAULT_LAB, DEFAULT_RIG, Format, FormatOption, LabOption, app


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(help="Where to write them.")] = Path(),
    cfg: Annotated[Path | None, typer.Option(metavar="FILE", help="Your Micro-Manager configuration.")] = None,
) -> None:
    """Write starter configs for your microscope or, without --cfg, for the simulated one."""
    from flakescope.app.init import write_starters

    for file in write_starters(folder, cfg):
        print(file)
    first = "fill in rig.yaml and run `flakescope doctor`, then" if cfg else "run"
    say(f"Next, in that folder, {first} `flakescope calibrate` and `flakescope scan scan.yaml`.")


@app.command()
def doctor(
    rig: Annotated[
        Path | None, typer.Argument(metavar="[RIG.yaml]", help="By default rig.yaml, if it is there.")
    ] = None,
    picture: Annotated[Path | None, typer.Option(metavar="FILE.png", help="Save what the camera sees.")] = None,
    lab: LabOption = DEFAULT_LAB,
    format: FormatOption = Format.table,
) -> None:
    """Check the installation and the rig, with a chip under the objective. Nothing moves."""
    from flakescope.app.doctor import examine

    findings = examine(rig or (DEFAULT_RIG if DEFAULT_RIG.exists() else None), lab, picture)
    if format == Format.table:
        for finding in findings:
            status = "FAULT" if finding.status == "fault" else finding.status
            print(f"{status:9}{finding.check:15}{textwrap.indent(finding.detail, ' ' * 24).lstrip()}")
    else:
        print_rows([asdict(finding) for finding in findings], format)
    raise typer.Exit(int(any(finding.status == "fault" for finding in findings)))


@app.command()
def calibrate(
    rig: Annotated[Path, typer.Argument(metavar="[RIG.yaml]")] = DEFAULT_RIG,
    objective: Annotated[list[str] | None, typer.Option(help="Only this one; may be repeated.")] = None,
    fly: Annotated[bool, typer.Option("--fly", help="Also test whether the rig can image while it moves.")] = False,
    lab: LabOption = DEFAULT_LAB,
    format: FormatOption = Format.table,
) -> None:
    """Measure a rig. First bring a flake into focus under the scanning objective, and close Micro-Manager."""
    from flakescope.app.calibrate import calibrate_rig

    print_rows(calibrate_rig(rig, lab, objective or (), fly, say), format)
