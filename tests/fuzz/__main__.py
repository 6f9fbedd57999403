"""`python -m tests.fuzz TARGET [libFuzzer flags]`. The corpus and any failing input are kept in build/fuzz."""

import sys
from hashlib import sha256
from importlib import import_module
from pathlib import Path

import atheris

from tests.fuzz import TARGETS


def main(name, *flags):
    with atheris.instrument_imports(include=["holdgate"]):
        target = import_module(f"tests.fuzz.{name}")
    folder = Path("build/fuzz") / name
    corpus, words = folder / "corpus", folder / "words"
    corpus.mkdir(parents=True, exist_ok=True)
    for seed in target.seeds():
        (corpus / sha256(seed).hexdigest()).write_bytes(seed)
    words.write_text(
        "".join('"\\x' + word.encode().hex(" ").replace(" ", "\\x") + '"\n' for word in target.WORDS)
    )
    defaults = [
        f"-dict={words}",
        f"-artifact_prefix={folder}/",
        "-max_len=4096",
        "-timeout=20",
        "-verbosity=0",
    ]
    atheris.Setup([sys.argv[0], *defaults, "-print_final_stats=1", *flags, str(corpus)], target.check)
    atheris.Fuzz()


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        sys.exit(f"name a target: {', '.join(TARGETS)}")
    main(*sys.argv[1:])
