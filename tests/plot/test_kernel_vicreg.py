import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError

from sklearn_rep import KernelVICRegEmbedder
from sklearn_rep.plot import EmbeddingSpectrumDisplay

X = load_iris().data


@pytest.fixture
def ax():
    return Figure().subplots()


def test_the_spectrum_of_pca_is_its_explained_variance(ax):
    pca = PCA().fit(X)
    display = EmbeddingSpectrumDisplay.from_estimator(pca, X, ax=ax)
    assert display.ax_ is ax
    assert_allclose(display.line_.get_ydata(), pca.explained_variance_ratio_)


def test_the_marked_rank_is_the_estimators(ax):
    model = KernelVICRegEmbedder(6, max_epochs=2, random_state=0).fit(X)
    display = EmbeddingSpectrumDisplay.from_estimator(model, X, ax=ax)
    assert_allclose(display.rank_line_.get_xdata(), model.effective_rank_)


def test_spectra_share_a_legend_with_their_names_as_typed(ax):
    for name in ("$a_$", "_b"):
        EmbeddingSpectrumDisplay(np.ones(3), name=name).plot(ax)
    ax.figure.draw_without_rendering()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [
        r"\$a_\$: effective rank 3.0",
        "_b: effective rank 3.0",
    ]


@pytest.mark.filterwarnings("error")
def test_a_constant_embedding_is_drawn_with_rank_zero(ax):
    display = EmbeddingSpectrumDisplay(np.zeros(3)).plot(ax)
    ax.figure.draw_without_rendering()
    assert display.effective_rank_ == 0


def test_an_unfitted_estimator_is_refused(ax):
    with pytest.raises(NotFittedError):
        EmbeddingSpectrumDisplay.from_estimator(KernelVICRegEmbedder(), X, ax=ax)
