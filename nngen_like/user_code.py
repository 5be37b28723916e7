"""Report a failure in the user's own Python at their file and line, in place of a traceback."""

from __future__ import annotations

import sysconfig
import traceback
from pathlib import Path

from .errors import InputError

_LIBRARIES = Path(__file__).parent, *(Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib"))


def located(error: BaseException, subject: str, otherwise: str) -> InputError:
    """At the last line of the user's that ran, or else at the place `otherwise`."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [(frame.filename, frame.lineno, frame.line) for frame in frames if _is_users(frame.filename)]
    reason = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        own, reason = [(error.filename, error.lineno, error.text)], f"{type(error).__name__}: {error.msg}"
    if not own:
        return InputError(f"{otherwise}: {subject}: {reason}")
    file, number, line = own[-1]
    if reason.startswith(f"{file}:"):  # it has its place already
        return InputError(reason)
    return InputError(f"{file}:{number}: {subject}: {reason}\n    {(line or '').strip()}".rstrip())


def _is_users(file: str) -> bool:
    return not file.startswith("<frozen") and not any(map(Path(file).is_relative_to, _LIBRARIES))
