"""The exception and the warning that bandwise raises, and the messages that layers share."""

import difflib
import os
import warnings
from collections.abc import Iterable, Sequence
from importlib import import_module
from typing import Any

_PACKAGE_DIRECTORY = os.path.dirname(os.path.dirname(__file__)) + os.sep
MAX_LISTED_NAMES = 12  # Keeps a message to about two lines
MIN_NAME_SIMILARITY = 0.5  # difflib's default of 0.6 misses typos in three-letter names.


class InputError(ValueError):
    """The input is invalid; the message names the cause."""


class SupportWarning(UserWarning):
    """Some evaluation points are outside the support of x, so predictions are extrapolated."""


def warn_unsupported(count: int, total: int, causes: Sequence[str] = ()) -> None:
    """Warn, at the caller's line, if `count` of `total` evaluation points are unsupported."""
    if count:
        message = f"{count:,} of {total:,} evaluation points are outside the support of x; "
        message += "these predictions are extrapolated"
        if causes:
            message += f". The source has no rows with: {'; '.join(causes)}"
        warnings.warn(message, SupportWarning, skip_file_prefixes=(_PACKAGE_DIRECTORY,))


def warn_user(message: str) -> None:
    """Warn at the caller's line."""
    warnings.warn(message, UserWarning, skip_file_prefixes=(_PACKAGE_DIRECTORY,))


def make_name_error(kind: str, name: object, valid: Iterable[object]) -> InputError:
    """Return the error for a `name` that is not in `valid`, suggesting the closest match."""
    names = {str(option).casefold(): option for option in valid}
    if closest := difflib.get_close_matches(str(name).casefold(), names, 1, MIN_NAME_SIMILARITY):
        return InputError(f"unknown {kind} {name!r}: did you mean {names[closest[0]]!r}?")
    choices = ", ".join(map(repr, list(names.values())[:MAX_LISTED_NAMES]))
    if len(names) > MAX_LISTED_NAMES:
        choices += ", ..."
    return InputError(f"unknown {kind} {name!r}: choose from {choices}")


def make_modified_error(name: str) -> InputError:
    return InputError(f"the data were modified: {name} changed since the fit was made; fit again")


def import_extra(module: str, extra: str) -> Any:
    """Import an optional dependency, or raise ImportError with the command that installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        command = f'run pip install ".[{extra}]" in the bandwise checkout'
        raise ImportError(f"the optional dependency {module} is missing: {command}") from error
