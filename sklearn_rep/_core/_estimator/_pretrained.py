"""The `Pretrained` transformer."""

import copy
import os
from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._data._validation import positive_integers
from .._network._device import MIN_CELLS_FOR_GPU, choose_device
from .._pretrained._backbone import Backbone
from .._pretrained._files import Files, FilesState, fetch
from .._pretrained._inputs import Format
from .._pretrained._loading import load
from .._sklearn import Interval, StrOptions
from .._table._frame import is_frame
from ._base import Estimator, fitting, on_device


class Pretrained(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """A pretrained model of text, images or sound, from Hugging Face or a folder.

    Used alone, it is a transformer that returns the frozen model's features. It can
    also be the `encoder` of a neural estimator or the `basis` of VarPro. These fit on
    its features, and with labels they fine-tune it if that helps on held-out rows. It
    needs the extra ``[pretrained]``. Read more in :doc:`/guide/pretrained`.

    Parameters
    ----------
    model : str or path
        A name on the Hugging Face hub, or a folder that ``save_pretrained`` has
        written. Only safetensors are read, and no code of the model's is run.
    revision : str, default=None
        A branch, tag or commit on the hub. None is the main branch.
    input_shape : tuple of (channels, height, width), default=None
        The shape of the image in each row. Inside an estimator it defaults to the
        estimator's.
    channels_last : bool, default=False
        Whether a row is laid out as (height, width, channels).
    sampling_rate : int, default=None
        The sampling rate of the recordings, in Hz. They are resampled to the model's.
    tune : "auto" or bool, default="auto"
        Whether a supervised estimator tries to fine-tune the model. "auto" limits the
        computation, True has no limit, and False never fine-tunes.
    device : str or torch.device, default="auto"
        "cpu", "cuda:N", "mps", or "auto" for a CUDA GPU if there is one. Inside an
        estimator, "auto" stands for the estimator's.
    mixed_precision : bool, default=False
        Whether the model runs and is tuned in bfloat16 on a GPU. Its features then
        have two or three digits. An estimator's own `mixed_precision` turns it on too.
    verbose : "auto" or bool, default="auto"
        Whether to show progress bars. "auto" shows one after ten seconds.

    Attributes
    ----------
    modality_ : str
        "text", "image" or "sound".
    tuned_ : bool
        Whether the weights were fine-tuned, which happens only in an estimator's
        ``pretrained_``.
    n_features_in_ : int
        The number of columns seen in `fit`, for images or for a DataFrame.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if X had names that are all strings.

    Examples
    --------
    >>> from sklearn_rep import Pretrained
    >>> model = Pretrained("sentence-transformers/all-MiniLM-L6-v2")
    >>> model.fit_transform(["My card is lost.", None]).shape  # doctest: +SKIP
    (2, 384)
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "model": [str, os.PathLike],
        "revision": [str, None],
        "input_shape": ["array-like", None],
        "channels_last": ["boolean"],
        "sampling_rate": [Interval(Integral, 1, None, closed="left"), None],
        "tune": [StrOptions({"auto"}), "boolean"],
        "device": [str, torch.device],
        "mixed_precision": ["boolean"],
        "verbose": [StrOptions({"auto"}), "verbose"],
    }
    _files_: FilesState
    _is_mixed_ = False

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        revision: str | None = None,
        input_shape: Any = None,
        channels_last: bool = False,
        sampling_rate: int | None = None,
        tune: bool | str = "auto",
        device: str | torch.device = "auto",
        mixed_precision: bool = False,
        verbose: bool | str = "auto",
    ) -> None:
        self.model = model
        self.revision = revision
        self.input_shape = input_shape
        self.channels_last = channels_last
        self.sampling_rate = sampling_rate
        self.tune = tune
        self.device = device
        self.mixed_precision = mixed_precision
        self.verbose = verbose

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Load the model, and note the scale of the pixels or samples.

        Parameters
        ----------
        X : array-like of shape (n_samples,) or (n_samples, n_features)
            Strings, rows of pixels, or recordings, which may differ in length.
        y : None
            Ignored.

        Returns
        -------
        self : Pretrained
            The fitted transformer.
        """
        files = fetch(os.fspath(self.model), self.revision)
        device = choose_device(self.device, MIN_CELLS_FOR_GPU)
        network = load(files, self.input_shape is not None, device)
        layout = self._layout(network.kind)
        inputs = layout.checked(X)
        if network.kind == "image" or is_frame(X):
            validate_data(self, X if is_frame(X) else inputs, skip_check_array=True)
        layout = layout.fitted(inputs)
        self._files_, self._format_ = files.state, layout._asdict()
        self.modality_, self.tuned_ = network.kind, False
        self._check_mixed_precision(self.mixed_precision, device)
        self._is_mixed_ = bool(self.mixed_precision)
        # The shortest input that there is shows the width.
        blank = np.array([""], object) if inputs.ndim == 1 else 0 * inputs[:1]
        self._width_ = Backbone(files, layout, device, False).features(blank).shape[1]
        return self

    def _layout(self, kind: str) -> Format:
        """Check the parameters against what the model reads."""
        for name, needs in {"input_shape": "image", "sampling_rate": "sound"}.items():
            if getattr(self, name) is None and kind == needs:
                raise ValueError(
                    f"{self.model!r} is a model of {kind}s, so it needs {name}, which "
                    "describes the rows of X."
                )
            if kind != needs:
                self._warn_of_unused(f"for a model of {kind}s", [name])
        if kind == "image":
            shape = positive_integers(self.input_shape, "input_shape")
            return Format(kind, shape, bool(self.channels_last))
        return Format(kind, sampling_rate=int(self.sampling_rate or 0))

    def _unused(self) -> Iterator[tuple[str, Iterable[str]]]:
        if self.input_shape is None:
            yield "without input_shape", ["channels_last"]

    def _backbone(self, device: str | torch.device = "auto") -> Backbone:
        """Return the fitted model. `device` is that of an estimator around it."""
        name = device if self.device == "auto" else self.device
        chosen = choose_device(name, MIN_CELLS_FOR_GPU, fall_back=True)
        layout = Format(**self._format_)
        return Backbone(
            Files(self._files_), layout, chosen, self.verbose, self._is_mixed_
        )

    def _checked(self, X: Any) -> Any:
        """Validate X against the fit."""
        inputs = Format(**self._format_).checked(X)
        if self.modality_ == "image":
            named = X if is_frame(X) else inputs
            validate_data(self, named, reset=False, skip_check_array=True)
        return inputs

    def _with(self, files: Files) -> Self:
        """Return a copy with tuned weights."""
        tuned = copy.copy(self)
        tuned._files_, tuned.tuned_ = files.state, True
        return tuned

    @on_device
    def transform(self, X: Any) -> np.ndarray:
        """Return the model's features.

        Parameters
        ----------
        X : array-like of shape (n_samples,) or (n_samples, n_features)
            Inputs in the form and on the scale of those given to `fit`. A missing text
            counts as an empty one, and an input beyond the model's maximum length is
            truncated.

        Returns
        -------
        features : ndarray of shape (n_samples, n_features_out)
            In float32.
        """
        check_is_fitted(self)
        return self._backbone().features(self._checked(X))

    @property
    def _n_features_out(self) -> int:
        return self._width_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        is_text = self.input_shape is None and self.sampling_rate is None
        tags.input_tags.string = tags.input_tags.allow_nan = is_text
        tags.input_tags.one_d_array = is_text
        tags.input_tags.two_d_array = tags.input_tags.sparse = not is_text
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
