"""Run the README's examples on an installed package, with or without [pretrained]."""

import sys
from pathlib import Path

import manual

import sklearn_rep

assert sklearn_rep.__file__.startswith(sys.prefix), sklearn_rep.__file__
has_extra = {"with": True, "without": False}[sys.argv[1]]
names, n_refused = {}, 0
for code in manual.python_blocks(Path("README.md")):
    try:
        manual.run(code, names)
    except ImportError as error:
        if 'pip install ".[pretrained]"' not in str(error):
            raise
        n_refused += 1
assert n_refused == (0 if has_extra else 1), f"{n_refused} examples asked for the extra"
print(f"The README's examples behave as they should {sys.argv[1]} [pretrained].")
