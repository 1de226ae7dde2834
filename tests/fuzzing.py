"""Damaged copies of valid inputs. FUZZ_SCALE=100 tries a hundred times as many."""

import copy
import os
from contextlib import suppress

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from flakescope.core.errors import FlakescopeError

ODD_NUMBERS = [0, 1, -1, 0.5, 255, 12_000, 2**31, 10**30, 10**400, 1e-300, 1e308, float("nan"), float("inf")]
ODD_TEXTS = ["", " ", "7", "1-4", "µ", "²", "\0", "a\nb", "..", "~x", "C:\\a.png", "x" * 5000]
ODD_VALUES = st.recursive(
    st.sampled_from([None, True, False, *ODD_NUMBERS, *ODD_TEXTS]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(ODD_TEXTS), inner, max_size=2),
    max_leaves=4,
)
ODD_BYTES = st.binary(max_size=4) | st.sampled_from([b"\xff" * 4, bytes(4), *(bytes([c]) for c in b"\"',;:-&*!{[\n\t")])


def survives(inputs, read, examples=40):
    """Each input must give a result or a FlakescopeError."""
    count = examples * int(os.environ.get("FUZZ_SCALE", 1))

    @settings(derandomize=True, deadline=None, max_examples=count, suppress_health_check=list(HealthCheck))
    @given(inputs)
    def attempt(damaged):
        with suppress(FlakescopeError):
            read(damaged)

    attempt()


@st.composite
def damaged_bytes(draw, content):
    damaged = bytearray(content)
    for _ in range(draw(st.integers(1, 3))):
        start, patch = draw(st.sampled_from(range(len(damaged) + 1))), draw(ODD_BYTES)
        damaged[start : start + draw(st.sampled_from([len(patch)] * 4 + [0, 9, len(content)]))] = patch
    return bytes(damaged)


@st.composite
def damaged_values(draw, document):
    """With one or two entries, at any depth, replaced, removed or renamed."""
    holder = {"document": copy.deepcopy(document)}
    for _ in range(draw(st.integers(1, 2))):
        container, key = draw(st.sampled_from(list(_entries(holder))))
        action = "replace" if container is holder else draw(st.sampled_from(["replace", "replace", "remove", "rename"]))
        if action == "replace":
            container[key] = draw(st.sampled_from(ODD_NUMBERS + ODD_TEXTS) | ODD_VALUES)
        elif action == "rename" and isinstance(container, dict):
            container[draw(st.sampled_from(ODD_TEXTS))] = container.pop(key)
        else:
            del container[key]
    return holder["document"]


def _entries(container):
    for key in container if isinstance(container, dict) else range(len(container)):
        yield container, key
        if isinstance(container[key], dict | list):
            yield from _entries(container[key])
