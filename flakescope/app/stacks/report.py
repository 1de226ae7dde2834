"""Plans in words and in rows."""

from typing import Any

from flakescope.app.stacks.plan import Plan, PlannedLayer
from flakescope.core.terrace import thickness_text

_COLUMNS = ("name", "flake", "chip", "material", "layers", "thickness_nm", "x_um", "y_um", "angle_deg", "margin_um")


def layer_title(layer: PlannedLayer) -> str:
    return f"flake {layer.flake} on {layer.chip}, {thickness_text(layer.layers, layer.thickness_nm)} {layer.material}"


def layer_rows(plan: Plan) -> list[dict[str, Any]]:
    return [
        {column: getattr(layer, column) for column in _COLUMNS}
        | {"edges": _edges(layer), "risks": "; ".join(risk.message for risk in layer.risks)}
        for layer in plan.layers
    ]


def remarks(plan: Plan) -> list[str]:
    """What the rows do not show: the rules between layers, the cut, and what is in the stamp's way."""
    lines = [check.message for check in plan.checks if check.rule != "footprint" or not check.holds]
    for layer in plan.layers:
        if layer.cut_um and layer.cut_um[0] < layer.cut_um[1]:  # The other half has the same cut, backwards.
            start, end = (f"({x:.1f}, {y:.1f})" for x, y in layer.cut_um)
            lines.append(f"cut flake {layer.flake} from {start} to {end} µm on {layer.chip}")
        if layer.risks:
            more = f", and {len(layer.risks) - 3} more" if len(layer.risks) > 3 else ""
            lines.append(f"picking up {layer.name}: {'; '.join(risk.message for risk in layer.risks[:3])}{more}")
    return lines


def _edges(layer: PlannedLayer) -> str | None:
    """Both readings, since an edge may be zigzag or armchair."""
    edges = layer.edges
    return f"{edges.angle_deg:.1f}° or {edges.angle_deg + 30:.1f}° ± {edges.error_deg:.1f}°" if edges else None
