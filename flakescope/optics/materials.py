"""Materials: a layer height and a table of optical constants. The built-in ones are files like a user's own."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
from pydantic import Field

from flakescope.core.errors import FlakescopeError, nearest
from flakescope.core.paths import anchored
from flakescope.core.ranges import Range
from flakescope.core.settings import Settings
from flakescope.core.tables import read_table
from flakescope.core.terrace import Search

DATA = Path(__file__).parent / "data"
WAVELENGTHS_NM = np.arange(415.0, 700, 15)
ALIASES = {"graphite": "graphene", "bn": "hbn", "h-bn": "hbn"}
MOST_COUNTED_LAYERS = 30
MAX_THICKNESS_NM = 300
_WAVELENGTH_HEADINGS = [f"{word}{unit}" for word in ("wavelength", "wl", "lambda", "λ") for unit in ("", "_nm", "_um")]


class MaterialFile(Settings):
    layer_nm: float = Field(ge=0.2, le=5)
    table: str
    """A CSV of wavelength, n and k, relative to this file."""
    usual_nm: Range = (0, 10)
    source: str = ""


@dataclass(frozen=True)
class Material:
    name: str
    layer_nm: float
    usual_nm: tuple[float, float]
    source: str
    index: tuple[complex, ...] = field(repr=False)
    """n + ik at WAVELENGTHS_NM."""

    def wanted_nm(self, search: Search) -> tuple[float, float]:
        if search.layers:
            low, high = (search.layers[0] - 0.5) * self.layer_nm, (search.layers[1] + 0.5) * self.layer_nm
        else:
            low, high = search.thickness_nm or self.usual_nm
        if low > MAX_THICKNESS_NM:
            raise FlakescopeError(f"{low:.0f} nm is bulk: thickness is read from colour up to {MAX_THICKNESS_NM} nm")
        return low, high

    def layers_in(self, thickness_nm: float) -> int | None:
        """None where there are too many for colour to count."""
        layers = max(1, round(thickness_nm / self.layer_nm))
        return layers if layers <= MOST_COUNTED_LAYERS else None


def built_in_names() -> list[str]:
    return sorted(file.stem for file in DATA.glob("*.yaml"))


def material_name(name_or_file: str) -> str:
    """The name under which a material is stored and queried."""
    name = name_or_file.strip()
    name = (Path(name).stem if _is_file(name) else name).casefold()
    return ALIASES.get(name, name)


def load_material(name_or_file: str) -> Material:
    """A built-in material by name, in any case, or a user's own from its YAML file."""
    if _is_file(name_or_file):
        return _read_material(Path(name_or_file).expanduser())
    return _built_in(material_name(name_or_file))


@cache
def _built_in(name: str) -> Material:
    if name not in (known := built_in_names()):
        raise FlakescopeError(
            f"unknown material {name!r}, did you mean {nearest(name, known)!r}? "
            f"Built in: {', '.join(known)}. For another, give the path of a material file (.yaml)."
        )
    return _read_material(DATA / f"{name}.yaml")


def _is_file(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml"))


def _read_material(path: Path) -> Material:
    file = MaterialFile.load(path)
    index = read_index(anchored(file.table, path.parent))
    return Material(material_name(path.name), file.layer_nm, file.usual_nm, file.source, index)


def read_index(path: Path) -> tuple[complex, ...]:
    """n + ik at WAVELENGTHS_NM, from a table whose wavelengths are in nm or µm."""
    rows = read_table(path, {"wavelength": _WAVELENGTH_HEADINGS, "n": (), "k": ("κ",)})
    table = np.array(sorted([row.number(column) for column in ("wavelength", "n", "k")] for row in rows))
    for wavelengths_nm in (table[:, 0], table[:, 0] * 1000) if rows else ():
        if wavelengths_nm[0] <= 450 and wavelengths_nm[-1] >= 650:
            if (table[:, 1] <= 0).any():
                raise FlakescopeError(f"{path}: n must be above 0")
            return tuple(np.interp(WAVELENGTHS_NM, wavelengths_nm, table[:, 1] + 1j * np.abs(table[:, 2])).tolist())
    raise FlakescopeError(f"{path}: the wavelengths must reach from 450 to 650 nm (0.45 to 0.65 µm) at least")


@cache
def wafer_indices() -> tuple[tuple[complex, ...], tuple[complex, ...]]:
    """Of the oxide and of the silicon under it."""
    return read_index(DATA / "silica.csv"), read_index(DATA / "silicon.csv")
