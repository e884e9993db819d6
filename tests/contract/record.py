"""Save the models of the current format: `python -m tests.contract.record`.

This saves each model that has no file yet, and lists the module of each public name.
It replaces nothing.
"""

from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED

import joblib
import skops.io

from sklearn_rep._core._estimator._saving import FORMAT

from ..pretrained import tiny
from .cases import PACKAGES
from .saved_cases import ALSO_FOR_SKOPS, fitted_models, results, training_data

FOLDER = Path(__file__).parent / "released"


def main():
    folder = FOLDER / f"format_{FORMAT}"
    folder.mkdir(parents=True, exist_ok=True)
    for name, model in fitted_models():
        if not (path := folder / f"{name}.joblib").exists():
            X = training_data(name, model)[0][:8]
            saved = model, X, results(model, X)
            joblib.dump(saved, path, compress=9)
            if name in ALSO_FOR_SKOPS:
                skops.io.dump(
                    saved, path.with_suffix(".skops"), compression=ZIP_DEFLATED
                )
    if not (path := folder / "pretrained" / "text.joblib").exists():
        path.parent.mkdir()
        with TemporaryDirectory() as work, chdir(work):
            joblib.dump(tiny.saved_model(tiny.text_model("tiny")), path, compress=9)
    paths = folder / "paths.txt"
    known = set(paths.read_text().split()) if paths.exists() else set()
    found = {f"{getattr(p, n).__module__}.{n}" for p in PACKAGES for n in p.__all__}
    known |= {path for path in found if path.startswith("sklearn_rep")}
    paths.write_text("\n".join(sorted(known)) + "\n")


if __name__ == "__main__":
    main()
