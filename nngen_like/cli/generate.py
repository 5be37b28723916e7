"""Continue a prompt with a decoder's bundle, and print the text as it comes."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from nngen_like.core.errors import InputError
from nngen_like.core.names import printable
from nngen_like.core.paging import continuations
from nngen_like.runtime import BACKENDS, open_bundle
from nngen_like.runtime.decoding import decoding
from nngen_like.runtime.vocabulary import TOKENIZER_FILE

_USUAL_COUNT = 64


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", type=Path, metavar="DIR", help="a folder that 'build --context' wrote")
    parser.add_argument("--prompt", required=True, metavar="TEXT", help="the text to continue")
    parser.add_argument(
        "--count", type=int, default=_USUAL_COUNT, metavar="N", help="the most tokens to add (default: %(default)s)"
    )
    parser.add_argument(
        "--temperature", type=float, default=0.0, metavar="T", help="0, the default, takes the likeliest token"
    )
    parser.add_argument("--seed", type=int, metavar="N", help="makes the draws at a temperature repeatable")
    parser.add_argument(
        "--stop",
        action="append",
        metavar="TOKEN",
        help="end at this token, by its text or number; may be repeated (default: the model's own)",
    )
    parser.add_argument(
        "--backend",
        choices=BACKENDS,
        default="model",
        help="a simulator's logits are compared with the integer model's (default: %(default)s)",
    )


def execute(arguments: argparse.Namespace) -> None:
    bundle = open_bundle(arguments.bundle)
    layout, vocabulary = bundle.ends.cache, bundle.vocabulary
    if layout is None:
        raise InputError(f"{arguments.bundle} is no decoder's bundle; use 'run', or build with --context")
    if vocabulary is None:
        raise InputError(
            f"{arguments.bundle} has no tokenizer; keep the model's {TOKENIZER_FILE} beside it, and build again"
        )
    if arguments.seed is not None and arguments.seed < 0:
        raise InputError(f"--seed {arguments.seed}: give 0 or more")
    if not (prompt := vocabulary.encode(arguments.prompt)):
        raise InputError("the prompt has no tokens; give some text")
    stop = layout.checked_tokens(list(map(vocabulary.token, arguments.stop))) if arguments.stop else vocabulary.stop
    with decoding(bundle, arguments.backend) as decoder:
        pairs = continuations(
            layout, decoder.run, [prompt], arguments.count, arguments.temperature, stop, arguments.seed
        )
        try:
            for text in vocabulary.stream(prompt, (token for _, token in pairs if token not in stop)):
                print("".join(each if each in "\n\t" else printable(each) for each in text), end="", flush=True)
        finally:
            print()
    if decoder.cycles:
        runs = -(-len(prompt) // layout.chunk)
        later = decoder.cycles[runs:]
        rate = f", and {sum(later) // len(later):,} for each further token" if later else ""
        print(
            f"In {arguments.backend.title()}, the prompt of {len(prompt)} tokens took {sum(decoder.cycles[:runs]):,} "
            f"cycles{rate}. The RTL equals the integer model bit for bit.",
            file=sys.stderr,
        )
