"""Errors that a user can fix. Commands print them as one message, with no traceback."""

import difflib
import importlib
from collections.abc import Iterable
from typing import Any


class UserError(ValueError):
    """Bad input. The message names the cause and the fix."""


class RobotFault(RuntimeError):
    """The robot or its sensors failed, so a rollout must stop."""


def unknown_name(kind: str, name: object, valid: Iterable[str]) -> UserError:
    """Return the one-line error for a name that is not among the valid ones."""
    names = list(valid)
    close = difflib.get_close_matches(str(name), names, n=1)
    hint = f" Did you mean '{close[0]}'?" if close else ""
    return UserError(f"unknown {kind} '{name}'.{hint} Valid: {', '.join(names) or 'none'}")


def file_error(error: OSError) -> UserError:
    """Return the one-line error for a file that could not be read or written."""
    where = f" ({error.filename})" if error.filename else ""
    return UserError(
        f"{error.strerror or error}{where}; check the path, its permissions and free space"
    )


def needed(module: str, purpose: str, fix: str) -> Any:
    """Import a module that may not be installed."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(
            f"{purpose} needs {error.name or module}, which is missing. {fix}"
        ) from None
