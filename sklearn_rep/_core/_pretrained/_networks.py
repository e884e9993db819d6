"""A model of `transformers` as a function from inputs to a row of features each."""

import copy
import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import torch
from scipy.signal import resample_poly
from torch import Tensor, nn

from .._data._chunks import as_float64
from .._network._precision import autocast, restored
from .._tensors import sent
from ._inputs import Format

Batches = Iterator[tuple[np.ndarray, dict[str, Any]]]

# On a CPU a batch has at most so many tokens or frames, and so many images.
_BATCH_TOKENS = 2048
_BATCH_IMAGES = 8
# No token is longer than this on average, so a huge text is cut before it is read.
_CHARACTERS_PER_TOKEN = 64
# A recording is cut after so many seconds. It is padded to a whole number of steps, so
# that some share a batch and none depends on the length of another.
_MAX_SECONDS = 30
_STEPS_PER_SECOND = 4
_FRAMES_PER_SECOND = 50


class Network(nn.Module):
    """A model with its own preprocessing and pooling.

    It is always in evaluation mode. Tuning then draws no random numbers, and leaves
    the statistics of batch normalisation as they were learned.
    """

    kind: str

    def __init__(self, model: Any, processor: Any) -> None:
        super().__init__()
        self.model = model
        self.processor = processor

    @property
    def encoder(self) -> Any:
        """The part of the model that is run."""
        model = self.model
        return model.get_encoder() if model.config.is_encoder_decoder else model

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def batches(self, X: Any, layout: Format, growth: int) -> Batches:
        """Yield places among the inputs, and the model's arguments for those.

        A batch may be `growth` times as large as on a CPU.
        """
        raise NotImplementedError

    def pooled(self, **arguments: Any) -> Tensor:
        """Return the features of a batch."""
        raise NotImplementedError

    def parts(
        self, X: Any, layout: Format, growth: int = 1
    ) -> Iterator[tuple[np.ndarray, Tensor]]:
        """Yield places among the inputs, and the features of those."""
        device = self.model.device
        for places, arguments in self.batches(X, layout, growth):
            with autocast():
                part = self.pooled(**{k: sent(v, device) for k, v in arguments.items()})
            yield places, restored(part)

    def forward(self, X: Any, layout: Format) -> Tensor:
        places, features = zip(*self.parts(X, layout), strict=True)
        order = torch.from_numpy(np.concatenate(places).argsort())
        return torch.cat(features).index_select(0, sent(order, self.model.device))


class TextNetwork(Network):
    """Tokens are pooled in these `modes`, and then go through the layers of `tail`."""

    kind = "text"

    def __init__(
        self,
        model: Any,
        processor: Any,
        max_length: int,
        is_lower: bool,
        modes: list[str],
        tail: nn.Module,
    ) -> None:
        super().__init__(model, processor)
        self.max_length, self.is_lower, self.modes = max_length, is_lower, modes
        self.tail = tail
        processor.truncation_side = "right"
        # The first call sets the tokenizer up, which threads cannot.
        self._tokens([""])

    def _tokens(self, texts: Any) -> list[list[int]]:
        cut = [text[: _CHARACTERS_PER_TOKEN * self.max_length] for text in texts]
        cut = [text.lower() for text in cut] if self.is_lower else cut
        found = self.processor(cut, truncation=True, max_length=self.max_length)
        return [ids or [self.processor.eos_token_id or 0] for ids in found["input_ids"]]

    def batches(self, X: Any, layout: Format, growth: int) -> Batches:
        tokens = self._tokens(X)
        lengths = np.array([len(ids) for ids in tokens])
        # Texts within a factor of 1.4 in length share a batch.
        kinds = np.floor(2 * np.log2(lengths.clip(min=16)))
        for places in _alike(kinds, lengths / growth):
            mask = np.arange(lengths[places].max()) < lengths[places, None]
            ids = np.full(mask.shape, self.processor.pad_token_id or 0)
            ids[mask] = np.concatenate([tokens[i] for i in places])
            arguments = {"input_ids": ids, "attention_mask": mask.astype(np.int64)}
            yield places, {k: torch.from_numpy(v) for k, v in arguments.items()}

    def pooled(self, **arguments: Any) -> Tensor:
        encoder = getattr(self.encoder, "text_model", self.encoder)
        hidden = encoder(**arguments).last_hidden_state
        mask = arguments["attention_mask"][..., None].to(hidden.dtype)
        return self.tail(torch.cat([POOLINGS[m](hidden, mask) for m in self.modes], 1))


def _mean(hidden: Tensor, weights: Tensor) -> Tensor:
    return (hidden * weights).sum(dim=1) / weights.sum(dim=1)


# By their names in sentence-transformers, in the order in which it joins them.
POOLINGS = {
    "cls": lambda hidden, mask: hidden[:, 0],
    "max": lambda hidden, mask: hidden.masked_fill(mask == 0, -math.inf).amax(dim=1),
    "mean": _mean,
    "mean_sqrt_len_tokens": lambda h, mask: _mean(h, mask) * mask.sum(dim=1).sqrt(),
    "weightedmean": lambda hidden, mask: _mean(hidden, mask * mask.cumsum(dim=1)),
    "lasttoken": lambda h, mask: _mean(h, mask * (mask.flip(1).cumsum(1) == 1).flip(1)),
}


class ImageNetwork(Network):
    """The model's pooled output, or else its class token or the mean of its map."""

    kind = "image"

    def batches(self, X: Any, layout: Format, growth: int) -> Batches:
        wanted = getattr(self._tower.config, "num_channels", 3)
        size = growth * _BATCH_IMAGES
        for start in range(0, X.shape[0], size):
            images = layout.pixels(X[start : start + size])
            if images.shape[3] not in (1, wanted):
                raise ValueError(
                    f"This model takes images of {wanted} channel(s), or grey ones; "
                    f"got input_shape={layout.input_shape}, which is (channels, "
                    "height, width)."
                )
            images = images.repeat(wanted // images.shape[3], axis=3)
            found = self.processor(
                list(images), return_tensors="pt", input_data_format="channels_last"
            )
            yield (
                start + np.arange(len(images)),
                {"pixel_values": found["pixel_values"]},
            )

    @property
    def _tower(self) -> Any:
        return getattr(self.encoder, "vision_model", self.encoder)

    def pooled(self, **arguments: Any) -> Tensor:
        output = self._tower(**arguments)
        if getattr(output, "pooler_output", None) is not None:
            return output.pooler_output.flatten(1)
        hidden = output.last_hidden_state
        return hidden[:, 0] if hidden.ndim == 3 else hidden.mean(dim=(2, 3))


class SoundNetwork(Network):
    """The mean over time, of a recording without the zeros that end its row."""

    kind = "sound"

    def batches(self, X: Any, layout: Format, growth: int) -> Batches:
        rate, given = self.processor.sampling_rate, layout.sampling_rate or 1
        rows = as_float64(X[:, : _MAX_SECONDS * given]) / layout.full_scale
        clips = [resample_poly(np.trim_zeros(row, "b"), rate, given) for row in rows]
        step = rate // _STEPS_PER_SECOND
        n_steps = np.array([max(math.ceil(len(clip) / step), 1) for clip in clips])
        options = {"padding": False} if self._is_whisper else {}
        n_frames = n_steps * _FRAMES_PER_SECOND / _STEPS_PER_SECOND
        for places in _alike(n_steps, n_frames / growth):
            size = n_steps[places[0]] * step
            padded = [np.pad(clips[i], (0, size - len(clips[i]))) for i in places]
            found = self.processor(
                padded, sampling_rate=rate, return_tensors="pt", **options
            )
            name = self.model.main_input_name
            yield places, {name: found[name].float()}

    @property
    def _is_whisper(self) -> bool:
        return self.model.config.model_type == "whisper"

    def pooled(self, **arguments: Any) -> Tensor:
        encoder = self.encoder
        if self._is_whisper:
            mel = arguments["input_features"]
            encoder = _shortened(encoder, mel.shape[2] // 2)
            arguments = {"input_features": mel[..., : mel.shape[2] // 2 * 2]}
        return encoder(**arguments).last_hidden_state.mean(dim=1)


def _shortened(encoder: Any, n_frames: int) -> Any:
    """Return Whisper's encoder for so many frames. It would pad all to 30 seconds."""
    short = copy.copy(encoder)
    short.config = copy.copy(encoder.config)
    short.config.max_source_positions = n_frames
    positions = nn.Embedding.from_pretrained(encoder.embed_positions.weight[:n_frames])
    short._modules = encoder._modules | {"embed_positions": positions}
    return short


def _alike(kinds: np.ndarray, n_tokens: np.ndarray) -> Iterator[np.ndarray]:
    """Yield batches of places that are of one kind, in the order of their lengths."""
    order = n_tokens.argsort(kind="stable")
    for kind in np.unique(kinds):
        places = order[kinds[order] == kind]
        n_batches = math.ceil(n_tokens[places].sum() / _BATCH_TOKENS)
        yield from np.array_split(places, min(n_batches, len(places)))
