"""From a model's files to its network, once in a process."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn

from .._network._building import linear_with
from .._random import Random
from ._files import N_KEPT, Files, extra
from ._networks import POOLINGS, ImageNetwork, Network, SoundNetwork, TextNetwork

_SAFE = {"trust_remote_code": False, "local_files_only": True}
_KINDS = {
    "input_ids": "text",
    "pixel_values": "image",
    "input_values": "sound",
    "input_features": "sound",
}
# Weights that a checkpoint may lack, as no feature depends on them.
_UNUSED = re.compile(r"pooler\.|decoder\.|masked_spec_embed|mask_token")
# For a model that states no limit.
_MAX_TOKENS = 512
_LOCK = threading.RLock()


def load(files: Files, has_shape: bool, device: torch.device) -> Network:
    """Return the frozen network, which all callers share and none may change.

    A model of both texts and images, such as CLIP, reads images if `has_shape`.
    """
    with _LOCK:
        return _load(files, has_shape, device)


@lru_cache(N_KEPT)
def _load(files: Files, has_shape: bool, device: torch.device) -> Network:
    transformers = extra("transformers")
    model_type = files.json("config.json").get("model_type")
    if model_type not in transformers.CONFIG_MAPPING or model_type == "timm_wrapper":
        raise ValueError(
            f"{files.name!r} is not of an architecture that transformers "
            f"{transformers.__version__} has built in, and no code that comes with a "
            "model is ever run. Choose another model, or load this one yourself and "
            "pass it as a torch module."
        )
    # Weights that the files lack are drawn from the global generator.
    with (
        files.as_folder() as folder,
        quietly(),
        Random(0).as_global(),
        torch.inference_mode(False),
    ):
        model = _model(transformers, folder, files.name)
        kind = _KINDS.get(model.main_input_name)
        network: Network
        if kind == "image" or (has_shape and hasattr(model, "vision_model")):
            extra("PIL")
            processor = transformers.AutoImageProcessor
            network = ImageNetwork(
                model, processor.from_pretrained(folder, backend="pil", **_SAFE)
            )
        elif kind == "sound":
            processor = transformers.AutoFeatureExtractor
            network = SoundNetwork(model, processor.from_pretrained(folder, **_SAFE))
        elif kind == "text":
            tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **_SAFE)
            network = _text_network(model, tokenizer, files)
        else:
            raise ValueError(f"{files.name!r} reads neither text, images nor sound.")
        return network.requires_grad_(False).to(device).eval()


def _model(transformers: Any, folder: str, name: str) -> Any:
    model, report = transformers.AutoModel.from_pretrained(
        folder,
        use_safetensors=True,
        dtype=torch.float32,
        attn_implementation=None,  # A configuration could name a kernel to download.
        output_loading_info=True,
        **_SAFE,
    )
    missing = sorted(report["missing_keys"])
    if needed := [key for key in missing if not _UNUSED.search(key)]:
        raise ValueError(
            f"{name!r} lacks {len(needed)} weights of a {type(model).__name__}, such "
            f"as {needed[0]!r}, so its features would be random. Choose another model."
        )
    if any(key.startswith("pooler.") for key in missing):
        model.pooler = None
    return model


@contextmanager
def quietly() -> Iterator[None]:
    """Hide the reports and progress bars of reading and writing weights."""
    logging = extra("transformers.utils.logging")
    with _LOCK:
        level = logging.get_verbosity()
        logging.set_verbosity_error()
        hook = logging.set_tqdm_hook(
            lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True})
        )
        try:
            yield
        finally:
            logging.set_tqdm_hook(hook)
            logging.set_verbosity(level)


class _UnitLength(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.normalize(x)


def _text_network(model: Any, tokenizer: Any, files: Files) -> TextNetwork:
    """Follow the steps of a sentence-transformers model, or else take the mean."""
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise ValueError(
            f"{files.name!r} has no tokenizer. Save one beside the model, with its "
            "save_pretrained."
        )
    modes, tail = ["mean"], nn.Sequential()
    for step in files.json("modules.json"):
        kind = step["type"].rpartition(".")[2]
        config = files.json(f"{step['path']}/config.json")
        weights = files.contents.get(f"{step['path']}/model.safetensors")
        if kind == "Pooling":
            modes = _modes(config)
        elif kind == "Normalize":
            tail.append(_UnitLength())
        elif kind == "Dense" and weights is not None:
            arrays = extra("safetensors.numpy").load(bytes(weights))
            tail.append(linear_with(arrays["linear.weight"], arrays.get("linear.bias")))
            tail.append(getattr(nn, config["activation_function"].split(".")[-1])())
        elif kind != "Transformer":
            raise ValueError(
                f"{files.name!r} has a step {kind!r} that is unknown, or whose weights "
                "are not in safetensors. Choose another model."
            )
    options = files.json("sentence_bert_config.json")
    limit = options.get("max_seq_length") or tokenizer.model_max_length
    positions = getattr(model.config.get_text_config(), "max_position_embeddings", None)
    if positions is None or positions < 1:
        positions = limit if limit < 2**31 else _MAX_TOKENS
    # RoBERTa counts its positions from its padding token.
    offset = getattr(getattr(model, "embeddings", None), "padding_idx", -1) + 1
    max_length = min(limit, positions - offset)
    is_lower = bool(options.get("do_lower_case"))
    return TextNetwork(model, tokenizer, max_length, is_lower, modes, tail)


def _modes(config: dict[str, Any]) -> list[str]:
    """Read a pooling step, which names its modes or has a flag for each."""
    if named := config.get("pooling_mode"):
        return [named] if isinstance(named, str) else named
    flags = {key.removeprefix("pooling_mode_") for key, on in config.items() if on}
    return [m for m in POOLINGS if flags & {m, f"{m}_token", f"{m}_tokens"}]
