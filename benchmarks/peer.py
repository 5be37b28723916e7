"""Runs a benchmark's part under each generator. NNgen needs NumPy 1, so it lives in another environment."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
from typing import Any


def pythons() -> dict[str, str]:
    """For each generator that is installed, the Python that has it. $NNGEN_PYTHON names NNgen's."""
    peer = os.path.abspath(shutil.which(os.environ.get("NNGEN_PYTHON", sys.executable)) or sys.executable)
    if subprocess.run([peer, "-c", "import nngen"], capture_output=True).returncode:
        print("NNgen is not installed; to compare, set NNGEN_PYTHON to a Python that has it.", file=sys.stderr)
        return {"nngen_like": sys.executable}
    return {"nngen_like": sys.executable, "nngen": peer}


def answer_of(python: str, *words: object) -> Any:
    """What a script prints last, as JSON."""
    with tempfile.TemporaryDirectory() as folder:  # NNgen's parser leaves its tables in the current one
        done = subprocess.run([python, *map(str, words)], cwd=folder, check=True, stdout=subprocess.PIPE, text=True)
    return json.loads(done.stdout.splitlines()[-1])
