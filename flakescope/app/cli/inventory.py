"""Single flakes and chips: what is known of them, and what people enter."""

import getpass
from typing import Annotated

import typer

from flakescope.app.cli.flakes import DATE
from flakescope.app.cli.output import print_json, print_rows, say
from flakescope.app.cli.root import DEFAULT_LAB, ForceOption, Format, FormatOption, LabOption, PersonOption, app, group

flake = group("Show, reserve and annotate single flakes.")
chip = group("Describe or delete a chip.")
app.add_typer(flake, name="flake")
app.add_typer(chip, name="chip")

FlakeArgument = Annotated[int, typer.Argument(metavar="FLAKE", help="Its id.")]
FlakesArgument = Annotated[list[int], typer.Argument(metavar="FLAKE...", help="Their ids.")]

FLAKE_FACTS = (
    *("id", "chip", "box", "slot", "material", "x_um", "y_um", "flake_area_um2"),
    *("state", "reserved_by", "stack", "sighting", "decision", "stars", "tags", "notes"),
)
TERRACE_COLUMNS = (
    *("id", "layers", "thickness_nm", "low_nm", "high_nm", "afm_nm", "area_um2", "long_side_um", "short_side_um"),
    *("inscribed_um", "cleanliness", "clearance_um", "score"),
)
CHIP_COLUMNS = (
    *("label", "material", "oxide_nm", "owner", "box", "slot", "crystal", "exfoliated_on"),
    *("scanned_cm2", "held_out"),
)


@flake.command()
def show(flake_id: FlakeArgument, lab: LabOption = DEFAULT_LAB, format: FormatOption = Format.table) -> None:
    """Show a flake with all its terraces and close-ups."""
    from flakescope.app.lab import Lab

    with Lab(lab) as opened:
        facts = opened.flake(flake_id).model_dump(mode="json")
        terraces = [terrace.model_dump(mode="json") for terrace in opened.terraces(flake_id)]
        closeups = [str(opened.pictures.file(closeup.picture)) for closeup in opened.closeups.of(flake_id)]
    if format == Format.json:
        return print_json({**facts, "terraces": terraces, "closeups": closeups})
    if format == Format.table:
        told = [(name, facts[name]) for name in FLAKE_FACTS[1:] if facts[name] not in (None, "", [])]
        lines = told + [("close-up", file) for file in closeups]
        print_rows([{"flake": name, str(flake_id): value} for name, value in lines], format)
        print("\nTerraces:")
    print_rows(terraces, format, TERRACE_COLUMNS)


@flake.command()
def reserve(flake_ids: FlakesArgument, person: PersonOption = None, lab: LabOption = DEFAULT_LAB) -> None:
    """Reserve all of these flakes, or none."""
    from flakescope.app.lab import Lab

    person = person or getpass.getuser()
    with Lab(lab) as opened:
        opened.inventory.reserve(flake_ids, person)
    say(f"Reserved for {person}.")


@flake.command()
def release(
    flake_ids: FlakesArgument, person: PersonOption = None, force: ForceOption = False, lab: LabOption = DEFAULT_LAB
) -> None:
    """Make flakes available again."""
    mark("available", flake_ids, person, force, lab)


@flake.command()
def mark(
    state: Annotated[str, typer.Argument(metavar="STATE", help="available, used, gone or rejected.")],
    flake_ids: FlakesArgument,
    person: PersonOption = None,
    force: ForceOption = False,
    lab: LabOption = DEFAULT_LAB,
) -> None:
    """Say what has become of flakes."""
    from flakescope.app.lab import Lab

    with Lab(lab) as opened:
        opened.inventory.set_state(flake_ids, state, None if force else person or getpass.getuser())
    say(f"Now {state}.")


@flake.command()
def decide(
    decision: Annotated[str, typer.Argument(metavar="DECISION", help="keep, reject or undecided.")],
    flake_ids: FlakesArgument,
    lab: LabOption = DEFAULT_LAB,
) -> None:
    """Say whether detections are real flakes. Retraining learns from this."""
    from flakescope.app.lab import Lab

    with Lab(lab) as opened:
        for flake_id in flake_ids:
            opened.inventory.decide(flake_id, None if decision == "undecided" else decision)
            say(f"Flake {flake_id}: {decision}.")


@flake.command("edit")
def edit_flake(
    flake_id: FlakeArgument,
    stars: Annotated[int | None, typer.Option(metavar="0..5")] = None,
    notes: Annotated[str | None, typer.Option(help="They replace the earlier notes.")] = None,
    tag: Annotated[list[str] | None, typer.Option(help="A tag to add; can be repeated.")] = None,
    untag: Annotated[list[str] | None, typer.Option(help="A tag to remove.")] = None,
    lab: LabOption = DEFAULT_LAB,
) -> None:
    """Give a flake stars, notes and tags."""
    from flakescope.app.lab import Lab

    with Lab(lab) as opened:
        opened.inventory.edit(flake_id, stars, notes, tag or (), untag or ())
    say("Saved.")


@flake.command()
def measure(
    flake_id: FlakeArgument,
    afm_nm: Annotated[float | None, typer.Option(help="The thickness by AFM.")] = None,
    layers: Annotated[int | None, typer.Option(help="The true layer count, as from Raman.")] = None,
    terrace: Annotated[int | None, typer.Option(help="Needed if the flake has several; see `flake show`.")] = None,
    forget: Annotated[bool, typer.Option("--forget", help="Remove the flake's measurements instead.")] = False,
    person: PersonOption = None,
    lab: LabOption = DEFAULT_LAB,
) -> None:
    """Enter a measured thickness. Queries use it in place of the estimate, which is kept."""
    from flakescope.app.lab import Lab

    if forget and (afm_nm, layers, terrace) != (None, None, None):
        raise typer.BadParameter("--forget removes all of the flake's measurements, and takes no value")
    with Lab(lab) as opened:
        if forget:
            opened.inventory.forget_measurements(flake_id)
        else:
            opened.inventory.measure(flake_id, afm_nm, layers, terrace, person or getpass.getuser())
    say("Saved.")


@app.command()
def chips(lab: LabOption = DEFAULT_LAB, format: FormatOption = Format.table) -> None:
    """List the lab's chips."""
    from flakescope.app.lab import Lab

    with Lab(lab) as opened:
        rows = [one.model_dump(mode="json", exclude={"outline_um"}) for one in opened.chips.all()]
    print_rows(rows, format, CHIP_COLUMNS)
    if not rows:
        say("There are no chips yet: `flakescope scan` adds them.")


@chip.command("edit")
def edit_chip(
    label: str,
    rename: Annotated[str | None, typer.Option(metavar="LABEL")] = None,
    owner: str | None = None,
    box: str | None = None,
    slot: str | None = None,
    crystal: Annotated[str | None, typer.Option(help="The bulk crystal that it was exfoliated from.")] = None,
    notes: Annotated[str | None, typer.Option(help="Tape, treatment, anything.")] = None,
    exfoliated_on: Annotated[str | None, typer.Option(metavar=DATE)] = None,
    held_out: Annotated[bool | None, typer.Option(help="Use its labels to judge models, never to train them.")] = None,
    lab: LabOption = DEFAULT_LAB,
) -> None:
    """Change what is noted of a chip."""
    from flakescope.app.lab import Lab

    details = {"owner": owner, "box": box, "slot": slot, "crystal": crystal, "notes": notes}
    with Lab(lab) as opened:
        opened.chips.edit(label, label=rename, exfoliated_on=exfoliated_on, held_out=held_out, **details)
    say("Saved.")


@chip.command("delete")
def delete_chip(
    label: str,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Even with notes, measurements or scribbles on it.")] = False,
    lab: LabOption = DEFAULT_LAB,
) -> None:
    """Delete a chip with its flakes and pictures, as after a scan with the wrong material."""
    from flakescope.app.lab import Lab

    with Lab(lab) as opened:
        count = opened.count(chip=label, state="any", unwanted=True)
        if not yes:
            typer.confirm(f"Delete {label} with its {count} flakes and its pictures for good?", abort=True, err=True)
        opened.chips.delete(label, force)
    say("Deleted.")
