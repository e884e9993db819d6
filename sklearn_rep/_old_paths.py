"""Where the modules that saved models name have gone.

pickle and skops import a class from the module that held it when it was saved. An old
path leads to a package that exports the same names, so a second move changes no row.
"""

import importlib
import sys

OLD_PATHS = {
    # Formats 1 and 2.
    "deep_lda._diagonal": "deep_lda",
    "deep_lda._network": "deep_lda",
    # Format 2.
    "_core._data._wild": "_core",
    "pmh._sigma._domains": "pmh",
    # Format 1.
    "_core._networks": "_core",
    "_core._saving": "_core",
    "_core._scaling": "_core",
    "pmh._adversarial": "pmh",
    "pmh._allocation": "pmh",
    "pmh._arms": "pmh",
    "pmh._augmentation": "pmh",
    "pmh._choice": "pmh",
    "pmh._domains": "pmh",
    "pmh._given": "pmh",
    "pmh._penalty": "pmh",
    "pmh._splits": "pmh",
    "pmh._structure": "pmh",
    "pmh._temporal": "pmh",
    "varpro._exponentials": "varpro",
}


def keep_old_paths() -> None:
    """Make each old path importable."""
    for old, new in OLD_PATHS.items():
        module = importlib.import_module(f"{__package__}.{new}")
        sys.modules[f"{__package__}.{old}"] = module
