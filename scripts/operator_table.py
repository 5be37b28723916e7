"""Rewrite the signature tables in docs/operators.md from the code.

python scripts/operator_table.py
"""

import inspect
import re
from pathlib import Path

from nngen_like import operators

PAGE = Path(__file__).parents[1] / "docs/operators.md"
GENERATED = re.compile(r"(?<=<!-- signatures -->\n).*(?=<!-- end of signatures -->)", re.S)
SECTIONS = {
    "Stored and filled tensors": ("storage", "filled"),
    "Elementwise": ("arithmetic", "comparison", "choices", "scaled", "activation", "tables", "real_function"),
    "Layers": ("convolution", "coded_weights", "transposed_convolution", "matrix", "pooling"),
    "Reductions": ("reduction",),
    "Rows, attention and ragged batches": ("rows", "attention", "ragged", "indexed"),
    "Movement": ("movement", "regions", "rearranging"),
    "Resizing": ("resizing",),
    "The host and the graph": ("host", "graph"),
}


def row(name: str) -> str:
    operator = getattr(operators, name)
    signature = inspect.signature(operator)
    if name != "conv2d" and signature == inspect.signature(operators.conv2d):
        call = f"`{name}`, with `conv2d`'s arguments"
    else:
        bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
        call = f"`{name}{inspect.Signature(bare)}`"
    first, *others = inspect.cleandoc(operator.__doc__).split("\n\n")
    formulas = (text.removeprefix("Result: ") for text in others if text.startswith("Result: "))
    meaning = next(formulas, first).replace("\n", " ")
    escaped = re.sub(r"[|*]", r"\\\g<0>", meaning)
    return f"| {call} | {escaped} |\n"


def tables() -> str:
    modules = [module for section in SECTIONS.values() for module in section]
    module_of = {name: getattr(operators, name).__module__.rpartition(".")[2] for name in operators.__all__}
    names = sorted(set(module_of) - {"leaky_relu_base"}, key=lambda name: (modules.index(module_of[name]), name))
    return "".join(
        f"\n### {title}\n\n| Call | Result |\n|---|---|\n" + "".join(row(n) for n in names if module_of[n] in section)
        for title, section in SECTIONS.items()
    )


def updated(page: str) -> str:
    text, count = GENERATED.subn(lambda _: tables() + "\n", page)
    assert count == 1, "the page has lost the comments that enclose its signatures"
    return text


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text("utf-8")), "utf-8")
