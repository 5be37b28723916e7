"""Build SmolLM2-135M-Instruct for a KV260, and chat with it. The integer model answers, unless you name a simulator.

Export it first. optimum needs an older `tokenizers` than this package does, so give it an environment of its own:

python -m venv build/optimum && build/optimum/bin/pip install optimum-onnx onnxruntime
build/optimum/bin/optimum-cli export onnx --model HuggingFaceTB/SmolLM2-135M-Instruct build/smollm2
python examples/smollm2/chat.py build/smollm2
"""

import argparse
import subprocess
import sys
from pathlib import Path

from nngen_like.runtime import BACKENDS, open_bundle, stream_tokens

CONTEXT, LONGEST_ANSWER = 512, 128
SENTENCES = Path(__file__).parents[1] / "minilm/calibration.txt"


def turn(role: str, text: str) -> str:
    return f"<|im_start|>{role}\n{text}<|im_end|>\n"


def build(export: Path, bundle: Path) -> None:
    """The calibration text is a chat too, since the tokens that mark its turns give the largest values."""
    lines, text = SENTENCES.read_text("utf-8").splitlines(), export / "calibration.txt"
    text.write_text("".join(turn(("user", "assistant")[n % 2], line) for n, line in enumerate(lines)), "utf-8")
    words = "build", export / "model.onnx", "-o", bundle, "--calibrate", text, "--context", CONTEXT, "--board", "kv260"
    subprocess.run([sys.executable, "-m", "nngen_like", *map(str, words)], check=True)


def main(export: Path, backend: str, temperature: float) -> None:
    if not (folder := export / "bundle").exists():
        build(export, folder)
    bundle, turns = open_bundle(folder), []
    vocabulary = bundle.vocabulary
    print("\nType a line. Ctrl-D ends the chat.", flush=True)
    for line in sys.stdin:
        turns.append(turn("user", line.strip()))
        while len(prompt := vocabulary.encode("".join(turns) + "<|im_start|>assistant\n")) > CONTEXT - LONGEST_ANSWER:
            del turns[0]  # the oldest make room
        pairs = stream_tokens(bundle, [prompt], LONGEST_ANSWER, backend, temperature=temperature, stop=vocabulary.stop)
        answer = ""
        for text in vocabulary.stream(prompt, (token for _, token in pairs)):
            print(text, end="", flush=True)
            answer += text
        print("\n")
        turns.append(turn("assistant", answer))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("export", type=Path, help="the folder that optimum wrote")
    parser.add_argument("--backend", choices=BACKENDS, default="model")
    parser.add_argument("--temperature", type=float, default=0.0)
    main(**vars(parser.parse_args()))
