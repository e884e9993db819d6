import warnings

import pytest


@pytest.fixture(autouse=True)
def _short_training_warns():
    """These tests train too briefly to converge; each method tests its own warnings."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        warnings.filterwarnings("error", message=".*not writable.*")
        yield
