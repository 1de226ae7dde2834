"""Recipes, plans, and reserved stacks."""

from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from flakescope.app import recipes
from flakescope.app.lab import Lab
from flakescope.app.stacks.plan import Placement, Plan, Plans
from flakescope.app.stacks.planning import plan_stacks, recheck, swap
from flakescope.app.stacks.reserving import reserve_stack, stored_plan
from flakescope.app.web.parameters import Id, Person, TheLab
from flakescope.app.web.responses import PAINTERS, download
from flakescope.core.errors import NotFound
from flakescope.core.settings import Settings
from flakescope.db.records import Stack
from flakescope.stacking.recipe import MAX_LAYERS, Recipe

router = APIRouter(tags=["stacks"])

SEARCH_S = 15
FlakeId = Annotated[int, Field(ge=1, lt=2**31)]


class ListedRecipe(BaseModel):
    recipe: Recipe
    saved: bool = False
    buildable: bool | None = None
    """At the last check, for a saved one."""


class Wish(Settings):
    recipe: Recipe
    limit: int = 5
    use: dict[str, FlakeId] = Field(default_factory=dict)
    """The flake that a layer must take, by the layer's name."""
    chips: tuple[str, ...] = ()
    owner: str | None = None


class Arrangement(Settings):
    """A plan's layers may be sent back as they came, with `angle_deg` and `shift_um` changed."""

    recipe: Recipe
    layers: Annotated[list[Placement], Field(max_length=MAX_LAYERS)]


class Swap(Arrangement):
    layer: str
    flake: FlakeId


class Reservation(Arrangement):
    name: str


class ShownStack(BaseModel):
    id: int
    name: str
    owner: str
    state: Literal["reserved", "built"]
    flakes: list[int]
    created_at: datetime
    recipe: Recipe
    plan: Plan


@router.get("/recipes")
def list_recipes(lab: TheLab) -> list[ListedRecipe]:
    """Those that the lab has saved, then those that come with flakescope."""
    saved = {each.name: each for each in lab.stacks.recipes()}
    return [
        *(
            ListedRecipe(recipe=Recipe.check(each.recipe), saved=True, buildable=each.buildable)
            for each in saved.values()
        ),
        *(
            ListedRecipe(recipe=Recipe.load(file))
            for name, file in recipes.shipped_recipes().items()
            if name not in saved
        ),
    ]


@router.put("/recipes")
def save_recipe(lab: TheLab, recipe: Recipe, person: Person) -> ListedRecipe:
    """Under its name. It is then checked after each scan."""
    return ListedRecipe(recipe=recipe, saved=True, buildable=recipes.save_recipe(lab, recipe, person))


@router.delete("/recipes", status_code=204)
def delete_recipe(lab: TheLab, name: str) -> None:
    lab.stacks.delete_recipe(name)


@router.post("/plans")
def search_plans(lab: TheLab, wish: Wish) -> Plans:
    """The best sets of available flakes, or else why there is none. Changes nothing."""
    return plan_stacks(lab, wish.recipe, wish.limit, wish.use, wish.chips, wish.owner, SEARCH_S)


@router.post("/plans/check")
def check_plan(lab: TheLab, given: Arrangement) -> Plan:
    """Margins, covers and shorts of layers as they are posed. Changes nothing."""
    return recheck(lab, given.recipe, given.layers)


@router.post("/plans/swap")
def swap_flake(lab: TheLab, given: Swap) -> Plan:
    """Another flake for one layer, posed as well as the others allow. Changes nothing."""
    return swap(lab, given.recipe, given.layers, given.layer, given.flake)


@router.post("/plans/sheet.pdf", response_class=Response)
def print_plan(lab: TheLab, given: Arrangement) -> Response:
    return _sheet(lab, given.recipe, check_plan(lab, given), given.recipe.name)


@router.get("/stacks")
def list_stacks(lab: TheLab) -> list[ShownStack]:
    return [_shown(stack) for stack in lab.stacks.all()]


@router.post("/stacks", status_code=201)
def reserve_a_stack(lab: TheLab, given: Reservation, person: Person) -> ShownStack:
    """All of its flakes or none. A plan that breaks a rule is refused."""
    return _shown(reserve_stack(lab, given.name, person, given.recipe, given.layers))


@router.get("/stacks/{stack_id}")
def show_stack(lab: TheLab, stack_id: Id) -> ShownStack:
    return _shown(_stack(lab, stack_id))


@router.delete("/stacks/{stack_id}", status_code=204)
def release_stack(lab: TheLab, stack_id: Id, person: Person) -> None:
    """Forgets the stack, and frees its flakes."""
    lab.stacks.release(_stack(lab, stack_id).name, person)


@router.post("/stacks/{stack_id}/built")
def mark_stack_built(lab: TheLab, stack_id: Id, person: Person) -> ShownStack:
    """Its flakes are then used."""
    lab.stacks.mark_built(_stack(lab, stack_id).name, person)
    return show_stack(lab, stack_id)


@router.get("/stacks/{stack_id}/sheet.pdf", response_class=Response)
def print_stack(lab: TheLab, stack_id: Id) -> Response:
    stack = _stack(lab, stack_id)
    return _sheet(lab, *stored_plan(stack), stack.name)


@router.get("/stacks/{stack_id}/stack.zip", response_class=Response)
def download_stack(lab: TheLab, stack_id: Id) -> Response:
    """The plan, its pictures and outlines, and the way to each flake."""
    from flakescope.app.stacks.bundle import stack_zip

    name = _stack(lab, stack_id).name
    with PAINTERS:
        return download(stack_zip(lab, name), f"{name}.zip")


def _sheet(lab: Lab, recipe: Recipe, plan: Plan, name: str) -> Response:
    from flakescope.app.stacks.picture import stack_picture  # It loads Matplotlib.

    with PAINTERS:
        return download(stack_picture(lab, recipe, plan, "pdf"), f"{name}.pdf")


def _stack(lab: Lab, stack_id: int) -> Stack:
    for stack in lab.stacks.all():
        if stack.id == stack_id:
            return stack
    raise NotFound(f"there is no stack {stack_id}")


def _shown(stack: Stack) -> ShownStack:
    recipe, plan = stored_plan(stack)
    return ShownStack(**stack.model_dump(exclude={"plan"}), recipe=recipe, plan=plan)
