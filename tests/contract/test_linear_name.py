"""The encoder without a network is "linear", also in models saved as "identity"."""

import joblib
import pytest
from sklearn.base import clone

from .cases import make_data
from .record import FOLDER


@pytest.mark.parametrize("name", ["DDCLClusterer", "DeepLDATransformer"])
@pytest.mark.parametrize("number", [1, 2])
def test_a_saved_model_has_the_new_name_and_the_old_one_is_refused(name, number):
    path = FOLDER / f"format_{number}" / f"{name}-encoder-identity.joblib"
    model = joblib.load(path)[0]
    X, y = make_data(model)
    assert model.encoder == "linear"
    assert clone(model).fit(X, y).predict(X).shape == y.shape
    with pytest.raises(ValueError, match=r"'linear'.*Got 'identity'"):
        model.set_params(encoder="identity").fit(X, y)
