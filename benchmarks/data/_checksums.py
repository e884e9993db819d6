"""Whether a file holds the values that the manual's figures were measured on.

`checksums.json` has a checksum of each array that a benchmark reads. Embeddings have
none, as their last digits depend on the machine.
"""

import hashlib
import json
from pathlib import Path

import numpy as np
import pandas as pd

FILE = Path(__file__).with_name("checksums.json")


def _checksum(values):
    """Hash the shape and the values, whatever dtype they are stored in."""
    values = np.asarray(values)
    if values.dtype.kind in "biuf":
        content = (values.astype("<f4") + 0).tobytes()  # Adding 0 turns -0 into 0.
    else:
        content = "\n".join(map(str, values.ravel())).encode()
    return hashlib.sha256(str(values.shape).encode() + content).hexdigest()[:12]


def checksums(file):
    """Return the checksum of each array or column of a file."""
    if file.suffix == ".dat":
        return {"text": _checksum(file.read_text().split())}
    parts = np.load(file) if file.suffix == ".npz" else pd.read_csv(file)
    return {name: _checksum(parts[name]) for name in parts}


def differences(name, file):
    """Return the names of the arrays that are not those of the measured copy."""
    expected, found = json.loads(FILE.read_text())[name], checksums(file)
    return [part for part in expected if found.get(part) != expected[part]]
