import pytest

from sklearn_rep._core._pretrained._backbone import Backbone


def _folder(name):
    @pytest.fixture(scope="session", name=name)
    def fixture(tmp_path_factory):
        from . import tiny  # It imports transformers, which takes seconds.

        return getattr(tiny, name)(tmp_path_factory.mktemp(name))

    return fixture


text_model = _folder("text_model")
image_model = _folder("image_model")
wav2vec2 = _folder("wav2vec2")
whisper = _folder("whisper")


@pytest.fixture
def passes(monkeypatch):
    """The number of rows in each pass of a frozen model, with none remembered."""
    from sklearn_rep._core._pretrained import _backbone

    counts, computed = [], Backbone._computed
    _backbone._KEPT.clear()
    monkeypatch.setattr(
        Backbone, "_computed", lambda b, X: counts.append(X.shape[0]) or computed(b, X)
    )
    return counts
