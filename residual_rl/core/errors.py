"""Errors that a user can fix. Commands print them as one message, with no traceback."""

import difflib
from collections.abc import Iterable


class UserError(ValueError):
    """Bad input. The message names the cause and the fix."""


def unknown_name(kind: str, name: object, valid: Iterable[str]) -> UserError:
    """Return the one-line error for a name that is not among the valid ones."""
    names = list(valid)
    close = difflib.get_close_matches(str(name), names, n=1)
    hint = f" Did you mean '{close[0]}'?" if close else ""
    return UserError(f"unknown {kind} '{name}'.{hint} Valid: {', '.join(names) or 'none'}")
