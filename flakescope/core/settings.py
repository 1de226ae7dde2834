"""YAML configs, checked by pydantic."""

import unicodedata
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self, get_args, get_origin

import yaml
from pydantic import ConfigDict, model_validator

from flakescope.core.documents import MAX_REPORTED_FAULTS, Document
from flakescope.core.errors import FlakescopeError, nearest
from flakescope.core.files import read_bytes
from flakescope.core.paths import BACKSLASH_HINT

MAX_YAML_BYTES = 1_000_000
MAX_YAML_DEPTH = 32
MAX_YAML_VALUES = 50_000
HINTS = {
    "double-quoted": BACKSLASH_HINT,
    "found character '\\t'": "Use spaces, not tabs.",
    "mapping values": "Near there, is the space after a colon missing, or a no-break space from pasted text?",
    "unacceptable character": "Save the file as plain UTF-8 text.",
}
"""By what PyYAML's message holds."""

_PACKAGE = Path(__file__).parents[1]
STARTER_CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
"""Inside the package in a wheel, beside it in a checkout."""


class Settings(Document):
    """The base of everything that users configure. Keys and choices may be in any case, and µ is u."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _as_meant(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        fields, values = cls.model_fields, {plain_key(key): value for key, value in given.items()}
        if unknown := [str(key) for key in given if plain_key(key) not in fields]:
            named = unknown[:MAX_REPORTED_FAULTS]
            raise ValueError("; ".join(f"unknown key {k!r}, did you mean {nearest(k, fields)!r}?" for k in named))
        if len(values) < len(given):
            raise ValueError("a key is given twice, spelled in two ways")
        return {
            name: _as_chosen(value, fields[name].annotation)
            for name, value in values.items()
            if value is not None or type(None) in get_args(fields[name].annotation)  # An empty key has its default.
        }

    @classmethod
    def load(cls, path: str | Path) -> Self:
        return cls.check(read_yaml(path), path)


def plain_key(key: object) -> str:
    return unicodedata.normalize("NFKC", str(key)).strip().casefold().replace("μ", "u")


def _as_chosen(value: Any, annotation: Any) -> Any:
    """The choice of a Literal that `value` spells, or else `value`."""
    if not isinstance(value, str):
        return value
    literals = (each for each in (annotation, *get_args(annotation)) if get_origin(each) is Literal)
    return {plain_key(choice): choice for each in literals for choice in get_args(each)}.get(plain_key(value), value)


class _Loader(yaml.SafeLoader):
    """Refuses repeated keys, of which YAML would silently keep the last, and keeps values as they are typed."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def construct_as_typed(self, node: yaml.ScalarNode) -> bool | float | str:
        """YAML would change the labels 010, 1.10, 1:30 and no. Pydantic converts the text where a field needs that."""
        text = self.construct_scalar(node)
        for kind in (int, float):
            with suppress(ValueError):
                if str(number := kind(text)) == text:
                    return number
        return {"true": True, "false": False}.get(text.lower(), text)


for _tag in ("int", "float", "bool", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.construct_as_typed)


def read_yaml(path: str | Path) -> Any:
    content = read_bytes(path, MAX_YAML_BYTES)
    try:
        _check_extent(content)
        loaded = yaml.load(content, _Loader)
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        reason = str(error).replace(' in "<byte string>",', " at")
        hints = "".join(f"\n{hint}" for sign, hint in HINTS.items() if sign in reason)
        raise FlakescopeError(f"{path} is not valid YAML: {reason}{hints}") from None
    return {} if loaded is None else loaded


def _check_extent(content: bytes) -> None:
    """Counts values as they would be with every alias written out."""
    opened: list[tuple[str | None, int]] = []
    sizes: dict[str | None, int] = {}
    values = 0
    for event in yaml.parse(content, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            sizes[event.anchor] = MAX_YAML_VALUES  # An alias inside its own anchor has no end.
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > MAX_YAML_DEPTH or values > MAX_YAML_VALUES:
            raise yaml.YAMLError(f"the limit is {MAX_YAML_DEPTH} levels and {MAX_YAML_VALUES:,} values")
