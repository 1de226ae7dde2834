"""The errors that users are meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches


class FlakescopeError(Exception):
    """Something the user can mend. The message names the cause; the CLI prints it without a traceback."""


class NotFound(FlakescopeError):
    """The lab has nothing of that id or name."""


def nearest(word: str, choices: Iterable[str]) -> str:
    """The choice that `word` was most likely meant to be."""
    by_folded = {choice.casefold(): choice for choice in choices}
    return by_folded[get_close_matches(word.casefold(), by_folded, n=1, cutoff=0)[0]]
