"""Recipes from files, and those that a lab keeps and checks after each scan."""

from pathlib import Path

from flakescope.app.lab import Lab
from flakescope.app.stacks.stock import LabStock
from flakescope.core.errors import FlakescopeError
from flakescope.core.settings import STARTER_CONFIGS
from flakescope.stacking.recipe import MAX_NAME, Recipe
from flakescope.stacking.search import search

CHECK_SECONDS = 10
"""The longest that one saved recipe may hold up the end of a scan."""


def shipped_recipes() -> dict[str, Path]:
    return {file.stem: file for file in sorted((STARTER_CONFIGS / "stacks").glob("*.yaml"))}


def load_recipe(source: str | Path, lab: Lab | None = None) -> Recipe:
    """From a file; or else the recipe of that name that the lab has saved, or that comes with flakescope."""
    file = Path(source).expanduser()
    if not file.is_file() and file.suffix.lower() not in (".yaml", ".yml"):
        saved = {recipe.name: recipe.recipe for recipe in lab.stacks.recipes()} if lab else {}
        shipped = shipped_recipes()
        if str(source) in saved:
            return Recipe.check(saved[str(source)], source)
        if str(source) not in shipped:
            raise FlakescopeError(f"{source} is neither a file nor one of the recipes {', '.join(saved | shipped)}")
        file = shipped[str(source)]
    recipe = Recipe.load(file)
    return recipe if "name" in recipe.model_fields_set else recipe.model_copy(update={"name": file.stem[:MAX_NAME]})


def save_recipe(lab: Lab, recipe: Recipe, owner: str = "") -> bool:
    """Keeps a recipe under its name. True if it can be built already."""
    lab.stacks.save_recipe(recipe.name, recipe.model_dump(mode="json", exclude_defaults=True), owner)
    return _check(lab, recipe.name, recipe)


def newly_buildable(lab: Lab) -> list[str]:
    """Checks every saved recipe, and names those that can be built now and could not at the last check."""
    return [
        saved.name
        for saved in lab.stacks.recipes()
        if _check(lab, saved.name, Recipe.check(saved.recipe, saved.name)) and not saved.buildable
    ]


def _check(lab: Lab, name: str, recipe: Recipe) -> bool:
    buildable = bool(search(recipe, LabStock(lab), limit=1, seconds=CHECK_SECONDS).stacks)
    lab.stacks.set_buildable(name, buildable)
    return buildable
