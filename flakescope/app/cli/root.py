"""The command groups, and the options that commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

FIRST_IN_HELP = (
    "demo",
    "detect",
    "init",
    "doctor",
    "calibrate",
    "scan",
    "serve",
    "flakes",
    "stack",
    "locate",
    "retrain",
)


class _InOrderOfUse(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        first = [name for name in FIRST_IN_HELP if name in self.commands]
        return first + [name for name in self.commands if name not in first]

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for command in self.commands.values():  # A summary that is set is wrapped; otherwise it is cut off.
            command.short_help = command.get_short_help_str(limit=200)
        super().format_commands(ctx, formatter)


def group(summary: str) -> typer.Typer:
    return typer.Typer(
        cls=_InOrderOfUse,
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"max_content_width": 120},
    )


app = group("Find, store and stack exfoliated 2D-material flakes.")
train = group("Train a part of a model.")
models = group("List and manage a lab's models.")
app.add_typer(train, name="train")
app.add_typer(models, name="models")


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"


class Device(StrEnum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"


DEFAULT_LAB = Path("flakescope-lab")
DEFAULT_RIG = Path("rig.yaml")

LabOption = Annotated[Path, typer.Option("--lab", metavar="DIR", envvar="FLAKESCOPE_LAB", help="The lab folder.")]
FormatOption = Annotated[Format, typer.Option("--format", case_sensitive=False, help="How to print the result.")]
PersonOption = Annotated[str | None, typer.Option("--by", metavar="PERSON", help="By default, your user name.")]
ForceOption = Annotated[bool, typer.Option("--force", help="Even if someone else has reserved it.")]
DeviceOption = Annotated[Device, typer.Option(case_sensitive=False, help="auto uses CUDA when there is a GPU.")]
ModelOption = Annotated[Path | None, typer.Option(metavar="DIR", help="A model folder, in place of the shipped model.")]
SeedOption = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]
MaterialOption = Annotated[str, typer.Option(help="graphene, hbn, wse2, ... or a material file.")]
OxideOption = Annotated[float | None, typer.Option(help="The wafer's nominal oxide thickness.")]
PixelOption = Annotated[float | None, typer.Option(help="The size of a pixel on the chip.")]
LayersOption = Annotated[str | None, typer.Option(metavar="1-4", help="A layer count or a range.")]
ThicknessOption = Annotated[str | None, typer.Option(metavar="10-40", help="A thickness range.")]
EngineOption = Annotated[str, typer.Option(metavar="auto|scout|maskterial|tacos", help="auto is the whole cascade.")]
