"""A decoder's tokenizer, and the tokens that end its text."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from nngen_like.core.errors import InputError
from nngen_like.core.files import opened

TOKENIZER_FILE = "tokenizer.json"
_SETTINGS_FILES = "generation_config.json", "genai_config.json", "config.json"


@dataclass(frozen=True)
class Vocabulary:
    tokenizer: bytes = field(repr=False)
    stop: tuple[int, ...] = ()

    @cached_property
    def _compiled(self) -> Any:
        from tokenizers import Tokenizer  # slow to import

        try:
            return Tokenizer.from_str(self.tokenizer.decode("utf-8-sig")).compile()
        except Exception as error:  # it has no kind of its own
            raise InputError(f"{TOKENIZER_FILE} is damaged ({error}); download it again") from None

    def encode(self, text: str) -> list[int]:
        return [int(token) for token in self._compiled.encode(text, padding=None, truncation=None).ids]

    def token(self, text: str) -> int:
        """From its text, or its number."""
        tokens = [int(text)] if text.isdecimal() else self._compiled.encode(text, add_special_tokens=False).ids
        if len(tokens) != 1:
            raise InputError(f"{text!r} is {len(tokens)} tokens, not one; give one token's text or number")
        return int(tokens[0])

    def stream(self, prompt: list[int], tokens: Iterable[int]) -> Iterator[str]:
        """The text of the tokens that follow a prompt, as soon as it has whole characters."""
        stream = self._compiled.decode_stream(prompt, skip_special_tokens=True)
        return filter(None, map(stream.step, tokens))


def vocabulary_beside(model: Path) -> Vocabulary | None:
    """As a model hub and optimum lay out their files: beside the model, or above a folder named onnx."""
    folders = [model.parent, *[model.parent.parent] * (model.parent.name == "onnx")]
    if (folder := next((each for each in folders if (each / TOKENIZER_FILE).is_file()), None)) is None:
        return None
    with opened(folder / TOKENIZER_FILE, "the tokenizer") as file:
        return Vocabulary(
            file.read(), next(filter(None, (_stop_tokens(folder / name) for name in _SETTINGS_FILES)), ())
        )


def _stop_tokens(path: Path) -> tuple[int, ...]:
    if not path.is_file():
        return ()
    try:
        with opened(path, "the model's settings") as file:
            settings = json.load(file)
        given = settings.get("eos_token_id", settings.get("model", {}).get("eos_token_id"))
        return () if given is None else tuple(map(int, given if isinstance(given, list) else [given]))
    except (ValueError, TypeError, AttributeError):
        raise InputError(f"{path} is damaged; download it again, or remove it") from None
