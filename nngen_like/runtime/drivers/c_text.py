"""C sources with a design's name and numbers in them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

_GAP = "/* The build puts the design here. */\n"


def c_file(source: str | Path, name: str, lines: Iterable[str] = ()) -> str:
    """Every public name takes the design's, so that several designs link into one program."""
    prefixes, text = {"accel": name, "ACCEL": name.upper()}, (Path(__file__).parent / source).read_text("utf-8")
    text = re.sub(r"\b(accel|ACCEL)(?=_)", lambda match: prefixes[match[0]], text)
    return text.replace(_GAP, "".join(f"{line}\n" for line in lines))


def c_string(text: str) -> str:
    """Safe in a comment too: a model's names may hold quotes, trigraphs and comment marks."""
    characters = (chr(byte) if 32 <= byte < 127 and byte not in b'"\\?*' else f"\\{byte:03o}" for byte in text.encode())
    return f'"{"".join(characters)}"'


def c_message(status: int) -> str:
    """The first words of the driver's own message for one of its statuses."""
    names = re.findall(r"^    (ACCEL_\w+),?$", c_file("driver.h", "accel"), re.MULTILINE)
    found = status < len(names) and re.search(rf'case {names[status]}:\s+return "(.*?)"', c_file("driver.c", "accel"))
    return found[1] if found else f"the unknown status {status}"
