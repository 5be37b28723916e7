"""Runs a benchmark's part under each generator. NNgen needs NumPy 1, so it lives in another environment."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from typing import Any


def pythons() -> dict[str, str]:
    """For each generator that is installed, the Python that has it. $NNGEN_PYTHON names NNgen's."""
    peer = os.environ.get("NNGEN_PYTHON", sys.executable)
    if subprocess.run([peer, "-c", "import nngen"], capture_output=True).returncode:
        print("NNgen is not installed; to compare, set NNGEN_PYTHON to a Python that has it.", file=sys.stderr)
        return {"nngen_like": sys.executable}
    return {"nngen_like": sys.executable, "nngen": peer}


def answer_of(python: str, *words: object) -> Any:
    """What a script prints last, as JSON."""
    printed = subprocess.run([python, *map(str, words)], check=True, stdout=subprocess.PIPE, text=True).stdout
    return json.loads(printed.splitlines()[-1])
