import io
import json
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import shapely
from shapely import Polygon

from flakescope.app.recipes import load_recipe, newly_buildable, save_recipe
from flakescope.app.stacks.picture import layer_picture
from flakescope.app.stacks.plan import Placement
from flakescope.app.stacks.planning import plan_stacks, recheck, swap
from flakescope.app.stacks.reserving import reserve_stack
from flakescope.core.errors import FlakescopeError
from flakescope.core.pictures import read_picture
from tests.db.labs import raster, scan, square
from tests.stacking.shapes import holds

NAME = "encapsulated-graphene"
RECIPE = load_recipe(NAME)


def broken(plan):
    return {(check.rule, check.layer) for check in plan.checks if not check.holds}


def moved(plan, name, dx=0, turn_deg=0):
    def move(layer):
        x, y = layer.shift_um
        return layer.model_copy(update={"shift_um": (x + dx, y), "angle_deg": layer.angle_deg + turn_deg})

    return [move(layer) if layer.name == name else layer for layer in plan.layers]


def test_the_json_of_a_plan_can_be_checked_on_its_own(run, ids):
    plans = run("stack", "plan", NAME, "--format", "json").json
    assert [{layer["flake"] for layer in plan["layers"]} for plan in plans[:1]] == [{ids.channel, ids.lid, ids.base}]
    assert len(plans) == 3
    for plan in plans:
        top, channel, bottom = (Polygon(layer["outline_um"]) for layer in plan["layers"])
        assert holds(top & bottom, channel, 1)
        for layer, wanted in zip(plan["layers"], RECIPE.layers, strict=True):
            assert layer["margin_um"] >= wanted.margin_um
            assert holds(Polygon(layer["outline_um"]), Polygon(plan["device_um"]), layer["margin_um"])


@pytest.mark.parametrize("name", ["dual-gated-bilayer", "twisted-bilayer"])
def test_the_other_shipped_recipes_are_planned_drawn_and_reserved(run, lab, name, tmp_path):
    listed = run("stack", "plan", name, "--limit", 1, "--pictures", tmp_path)
    assert ("cut flake" in listed.stdout) == (name == "twisted-bilayer")
    assert read_picture(tmp_path / "plan-1.png").std() > 10
    flakes = listed.stderr.split(f"reserve {name} ")[1].split(" --lab")[0].split()
    run("stack", "reserve", name, *flakes, "--name", "mine")
    assert lab.stacks.get("mine").flakes == sorted(map(int, flakes))


def test_debris_and_reserved_neighbours_are_marked(lab, ids):
    lab.inventory.reserve([ids.bilayer, ids.far], "ada")
    risks = plan_stacks(lab, RECIPE).plans[0].layers[1].risks
    assert [(risk.kind, risk.flake, round(risk.distance_um)) for risk in risks] == [
        ("reserved", ids.bilayer, 6),
        ("debris", None, 20),
    ]
    assert "ada" in risks[0].message


def test_without_a_plan_the_reason_and_the_nearest_miss_are_given(run, lab, ids):
    lab.inventory.reserve([ids.channel], "ada")
    result = run("stack", "plan", NAME, "--format", "json")
    assert (result.exit_code, result.json) == (1, [])
    assert f"0.5 µm short; the nearest miss is flake {ids.ribbon}" in result.stderr
    assert "reserved by ada" in result.stderr
    assert "has 2 layers" in result.stderr


def test_a_layer_can_be_fixed(run, ids):
    plans = run("stack", "plan", NAME, "--use", f"bottom hBN={ids.spare}", "--format", "json").json
    assert [plan["layers"][2]["flake"] for plan in plans] == [ids.spare] * 2
    with pytest.raises(FlakescopeError, match="did you mean 'channel'"):
        run("stack", "plan", NAME, "--use", f"chanel={ids.channel}")


def test_dragging_a_layer_is_rechecked(lab):
    plan = plan_stacks(lab, RECIPE).plans[0]
    sent_back = [Placement.model_validate(layer) for layer in json.loads(plan.model_dump_json())["layers"]]
    assert recheck(lab, RECIPE, sent_back).layers == plan.layers
    dragged = recheck(lab, RECIPE, moved(plan, "top hBN", dx=26))
    assert broken(dragged) == {("covers", "top hBN")}
    assert all(Polygon(fault).area > 0 for check in dragged.checks if not check.holds for fault in check.faults_um)
    with pytest.raises(FlakescopeError, match="top hBN must cover channel"):
        reserve_stack(lab, "mine", "ada", RECIPE, dragged.layers)
    assert not lab.flakes(state="reserved")


def test_turning_one_torn_half_breaks_the_twist(lab):
    recipe = load_recipe("twisted-bilayer")
    plan = plan_stacks(lab, recipe, limit=1).plans[0]
    assert recheck(lab, recipe, plan.layers).holds
    assert ("tear", "upper graphene") in broken(recheck(lab, recipe, moved(plan, "upper graphene", turn_deg=0.1)))


def test_a_swap_poses_the_new_flake_and_says_if_it_will_not_do(lab, ids):
    plan = plan_stacks(lab, RECIPE).plans[0]
    assert swap(lab, RECIPE, plan.layers, "top hBN", ids.spare).holds
    assert broken(swap(lab, RECIPE, plan.layers, "channel", ids.bilayer)) == {("thickness", "channel")}
    assert broken(swap(lab, RECIPE, plan.layers, "top hBN", plan.layers[2].flake)) >= {("distinct", "bottom hBN")}


def test_of_several_people_reserving_one_plan_one_gets_all_of_it(lab):
    plans = plan_stacks(lab, RECIPE).plans

    def attempt(number):
        try:
            return reserve_stack(lab, f"stack {number}", f"person {number}", RECIPE, plans[number].layers).owner
        except FlakescopeError as error:
            return str(error)

    with ThreadPoolExecutor(3) as pool:
        answers = list(pool.map(attempt, range(3)))
    (stack,) = lab.stacks.all()
    assert all(stack.owner in answer for answer in answers)
    assert sorted(flake.id for flake in lab.flakes(state="reserved")) == stack.flakes
    assert recheck(lab, RECIPE, [Placement(**layer) for layer in stack.plan["plan"]["layers"]], stack.name).holds


def test_a_stack_is_reserved_listed_released_and_built(run, lab):
    run("stack", "reserve", NAME, "--name", "first", "--by", "ada")
    (listed,) = run("stack", "list", "--format", "json").json
    assert (listed["name"], listed["owner"], listed["recipe"]) == ("first", "ada", NAME)
    assert run("stack", "plan", NAME).exit_code == 1
    for action in ("release", "built"):
        with pytest.raises(FlakescopeError, match="belongs to ada"):
            run("stack", action, "first", "--by", "bo")
    run("stack", "release", "first", "--force")
    run("stack", "reserve", NAME, "--name", "second")
    run("stack", "built", "second")
    assert len(lab.flakes(state="used")) == len(run("stack", "show", "second", "--format", "json").json[0]["layers"])


def test_a_saved_recipe_is_announced_once_when_a_scan_completes_it(run, lab, tmp_path):
    (tmp_path / "wide.yaml").write_text("device_um: [40, 40]\nlayers: [{name: a, material: Graphene, layers: 1}]")
    assert "cannot be built yet" in run("stack", "save", tmp_path / "wide.yaml").stderr
    assert save_recipe(lab, RECIPE)
    assert newly_buildable(lab) == []
    scan(lab, raster([square(50, 50, 45)]), "new")
    assert [newly_buildable(lab), newly_buildable(lab)] == [["wide"], []]
    assert run("stack", "plan", "wide").exit_code == 0
    run("stack", "forget", "wide")
    assert [saved["name"] for saved in run("stack", "recipes", "--format", "json").json] == [NAME]


def test_a_layers_picture_lands_on_its_outline(lab):
    layer = plan_stacks(lab, RECIPE).plans[0].layers[1]
    rgba, to_device = layer_picture(lab, layer)
    rows, columns = np.nonzero((rgba[..., 0] < 90) & (rgba[..., 3] > 0))
    painted = shapely.MultiPoint(to_device(np.c_[columns, rows] + 0.5)).convex_hull
    assert painted.hausdorff_distance(Polygon(layer.outline_um)) < 1


def test_the_zip_has_all_that_the_stacker_needs(run, tmp_path):
    run("stack", "reserve", NAME, "--name", "../=odd")
    run("stack", "export", "../=odd", tmp_path / "stack.zip")
    archive = zipfile.ZipFile(io.BytesIO((tmp_path / "stack.zip").read_bytes()))
    names = archive.namelist()
    assert {"plan.json", "recipe.yaml", "stack.png", "layers.csv", "outlines.dxf", "positions.pos"} <= set(names)
    assert sum(name.endswith(".pdf") for name in names) == 3
    assert not any(".." in name or "$" in name for name in names)
    assert load_recipe(archive.extract("recipe.yaml", tmp_path)).model_dump() == RECIPE.model_dump()
