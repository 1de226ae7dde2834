"""`flakescope stack`: plan stacks, reserve them, and keep recipes."""

import getpass
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flakescope.app.cli.output import command_line, print_json, print_rows, say
from flakescope.app.cli.root import DEFAULT_LAB, ForceOption, Format, FormatOption, LabOption, PersonOption, app, group
from flakescope.core.errors import FlakescopeError

if TYPE_CHECKING:
    from flakescope.app.stacks.plan import Plan, Plans

stack = group("Plan, reserve and export stacks.")
app.add_typer(stack, name="stack")

RecipeArgument = Annotated[str, typer.Argument(metavar="RECIPE", help="A YAML file, or a saved or shipped recipe.")]
NameArgument = Annotated[str, typer.Argument(metavar="NAME")]

_TABLE = ("name", "flake", "chip", "layers", "thickness_nm", "margin_um", "angle_deg", "edges")


@stack.command()
def plan(
    source: RecipeArgument,
    limit: Annotated[int, typer.Option(help="How many plans to list.")] = 5,
    use: Annotated[list[str] | None, typer.Option(metavar="LAYER=FLAKE", help="Fix a layer's flake.")] = None,
    chip: Annotated[list[str] | None, typer.Option(metavar="LABEL", help="Only flakes on these chips.")] = None,
    owner: Annotated[str | None, typer.Option(help="Only flakes on this person's chips.")] = None,
    pictures: Annotated[Path | None, typer.Option(metavar="DIR", help="Draw each plan into this folder.")] = None,
    seconds: Annotated[float, typer.Option(min=1, max=86_400, help="The longest time to search.")] = 30,
    lab: LabOption = DEFAULT_LAB,
    format: FormatOption = Format.table,
) -> None:
    """Find the best sets of available flakes for a recipe. If there is none, say why and exit with 1."""
    from flakescope.app.lab import Lab
    from flakescope.app.recipes import load_recipe
    from flakescope.app.stacks.planning import plan_stacks

    with Lab(lab) as opened:
        recipe = load_recipe(source, opened)
        found = plan_stacks(opened, recipe, limit, dict(map(_layer_and_flake, use or [])), chip or [], owner, seconds)
        _print_plans(found.plans, format)
        if pictures and found.plans:
            from flakescope.app.stacks.picture import stack_picture
            from flakescope.core.files import write_atomically

            for rank, each in enumerate(found.plans, 1):
                write_atomically(pictures.expanduser() / f"plan-{rank}.png", stack_picture(opened, recipe, each))
            say(f"The pictures are in {pictures}.")
    _explain(found, recipe.name, seconds)
    if not found.plans:
        raise typer.Exit(1)
    by_layer = {layer.name: layer.flake for layer in found.plans[0].layers}
    flakes = [by_layer[layer.name] for layer in recipe.layers if not layer.torn_from]
    say(f"To reserve plan 1: {command_line('stack', 'reserve', source, *flakes, lab=lab)} --name NAME")


@stack.command()
def reserve(
    source: RecipeArgument,
    name: Annotated[str, typer.Option(help="A name for the stack.")],
    flakes: Annotated[list[int] | None, typer.Argument(help="From top to bottom. By default, the best plan.")] = None,
    person: PersonOption = None,
    lab: LabOption = DEFAULT_LAB,
    format: FormatOption = Format.table,
) -> None:
    """Reserve all the flakes of a plan, or none of them."""
    from flakescope.app.lab import Lab
    from flakescope.app.recipes import load_recipe
    from flakescope.app.stacks.reserving import reserve_flakes, stored_plan

    with Lab(lab) as opened:
        reserved = reserve_flakes(opened, name, person or getpass.getuser(), load_recipe(source, opened), flakes or [])
    _print_plans([stored_plan(reserved)[1]], format)
    say(f"Reserved for {reserved.owner} as {reserved.name}.")


@stack.command("list")
def list_stacks(lab: LabOption = DEFAULT_LAB, format: FormatOption = Format.table) -> None:
    """List the stacks that are reserved or built."""
    from flakescope.app.lab import Lab

    with Lab(lab) as opened:
        stacks = opened.stacks.all()
    rows = [each.model_dump(mode="json", exclude={"plan"}) | {"recipe": each.plan["plan"]["recipe"]} for each in stacks]
    print_rows(rows, format, ("name", "owner", "state", "recipe", "flakes"))
    if not rows:
        say("There are no stacks yet: `flakescope stack plan` finds some.")


@stack.command()
def show(name: NameArgument, lab: LabOption = DEFAULT_LAB, format: FormatOption = Format.table) -> None:
    """Show a stack's plan as it was reserved."""
    from flakescope.app.lab import Lab
    from flakescope.app.stacks.reserving import stored_plan

    with Lab(lab) as opened:
        _print_plans([stored_plan(opened.stacks.get(name))[1]], format)


@stack.command()
def export(
    name: NameArgument, out: Annotated[Path, typer.Argument(metavar="OUT.zip")], lab: LabOption = DEFAULT_LAB
) -> None:
    """Write a ZIP with all that is needed at the stacker: pictures, plan, outlines, and the way to each flake."""
    from flakescope.app.lab import Lab
    from flakescope.app.stacks.bundle import stack_zip
    from flakescope.core.files import write_atomically

    if out.suffix.lower() != ".zip":
        raise FlakescopeError(f"{out} must end in .zip")
    with Lab(lab) as opened:
        write_atomically(out.expanduser(), stack_zip(opened, name))
    say(f"Wrote {out}.")


@stack.command()
def release(
    name: NameArgument, person: PersonOption = None, force: ForceOption = False, lab: LabOption = DEFAULT_LAB
) -> None:
    """Give up a stack, and make its flakes available again."""
    from flakescope.app.lab import Lab

    with Lab(lab) as opened:
        opened.stacks.release(name, None if force else person or getpass.getuser())
    say(f"Released {name}.")


@stack.command()
def built(
    name: NameArgument, person: PersonOption = None, force: ForceOption = False, lab: LabOption = DEFAULT_LAB
) -> None:
    """Record that a stack has been built: its flakes become used."""
    from flakescope.app.lab import Lab

    with Lab(lab) as opened:
        opened.stacks.mark_built(name, None if force else person or getpass.getuser())
    say(f"The flakes of {name} are marked as used.")


@stack.command()
def save(source: RecipeArgument, person: PersonOption = None, lab: LabOption = DEFAULT_LAB) -> None:
    """Keep a recipe in the lab. After each scan, the summary says if it has become buildable."""
    from flakescope.app.lab import Lab
    from flakescope.app.recipes import load_recipe, save_recipe

    with Lab(lab) as opened:
        recipe = load_recipe(source, opened)
        buildable = save_recipe(opened, recipe, person or getpass.getuser())
    say(f"Saved {recipe.name}. " + ("It can be built now." if buildable else "It cannot be built yet."))


@stack.command()
def recipes(lab: LabOption = DEFAULT_LAB, format: FormatOption = Format.table) -> None:
    """List the saved recipes, and whether each could be built at the last check."""
    from flakescope.app.lab import Lab

    with Lab(lab) as opened:
        rows = [saved.model_dump(mode="json") for saved in opened.stacks.recipes()]
    if format == Format.csv:
        rows = [row | {"recipe": json.dumps(row["recipe"])} for row in rows]
    print_rows(rows, format, ("name", "owner", "buildable"))
    if not rows:
        say("There are no saved recipes: `flakescope stack save` keeps one.")


@stack.command()
def forget(name: NameArgument, lab: LabOption = DEFAULT_LAB) -> None:
    """Delete a saved recipe. Stacks that were planned from it stay."""
    from flakescope.app.lab import Lab

    with Lab(lab) as opened:
        opened.stacks.delete_recipe(name)
    say(f"Deleted the recipe {name}.")


def _layer_and_flake(given: str) -> tuple[str, int]:
    layer, _, flake = given.rpartition("=")
    if not layer or not flake.strip().isdecimal():
        raise FlakescopeError(f"--use {given!r}: give a layer and a flake's id, as in channel=12")
    return layer.strip(), int(flake)


def _print_plans(plans: list["Plan"], format: Format) -> None:
    from flakescope.app.stacks.report import layer_rows, remarks

    if format == Format.json:
        print_json([each.model_dump(mode="json") for each in plans])
    elif format == Format.csv:
        print_rows([{"plan": rank} | row for rank, each in enumerate(plans, 1) for row in layer_rows(each)], format)
    else:
        for rank, each in enumerate(plans, 1):
            title = each.recipe if each.points is None else f"Plan {rank}, {each.points:.0f} points"
            print(f"{title}: the layers share {each.overlap_um2:.0f} µm²")
            print_rows(layer_rows(each), format, _TABLE)
            print(*(f"- {line}" for line in remarks(each)), "", sep="\n")


def _explain(found: "Plans", name: str, seconds: float) -> None:
    if not found.finished:
        say(f"The search was cut short to fit {seconds:g} s, so there may be more or better plans: raise --seconds.")
    if not found.plans:
        say(f"No plan was found for {name}:")
        for miss in found.misses:
            say(f"- {miss.message}")
