"""The files of a pretrained model, which are all that is saved of it.

Only files of known names are read, so no code and no pickle is ever among them. They
keep the hub's format, which later versions of `transformers` go on reading.
"""

import hashlib
import importlib
import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import Any, Self, TypedDict

import numpy as np

_PATTERNS = (
    "config.json",
    "model.safetensors",
    "model.safetensors.index.json",
    "model-*-of-*.safetensors",
    "preprocessor_config.json",
    "processor_config.json",
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.json",
    "vocab.txt",
    "merges.txt",
    "spiece.model",
    "spm.model",
    "sentencepiece.bpe.model",
    # Those of sentence-transformers.
    "modules.json",
    "sentence_bert_config.json",
    "[0-9]_*/config.json",
    "[0-9]_*/model.safetensors",
)
# So many models stay in memory, for the next clone or search that asks for them.
N_KEPT = 3


class FilesState(TypedDict):
    """`Files` as they are saved."""

    name: str
    digest: str
    contents: dict[str, np.ndarray]  # bytes, by relative path


class Files:
    """A model's files in memory. Those with the same contents are equal."""

    def __init__(self, state: FilesState) -> None:
        self.state, self.name, self.contents = state, state["name"], state["contents"]

    def __hash__(self) -> int:
        return hash(self.state["digest"])

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Files) and self.state["digest"] == other.state["digest"]
        )

    @classmethod
    def of(cls, name: str, contents: dict[str, np.ndarray]) -> Self:
        digest = hashlib.sha256()
        for path in sorted(contents):
            digest.update(path.encode())
            digest.update(contents[path].data)
        return cls(FilesState(name=name, digest=digest.hexdigest(), contents=contents))

    def json(self, path: str) -> Any:
        """Return what a file holds, or an empty dict if it is absent."""
        return json.loads(bytes(self.contents[path])) if path in self.contents else {}

    def with_weights_of(self, model: Any) -> Self:
        """Return the same files, but for the weights and their configuration."""
        with tempfile.TemporaryDirectory() as folder:
            model.save_pretrained(folder)
            saved = _read(Path(folder))
        others = {p: a for p, a in self.contents.items() if not _holds_weights(p)}
        return self.of(self.name, others | saved)

    @contextmanager
    def as_folder(self) -> Iterator[str]:
        """Write them to a folder that lasts as long as the context."""
        shards = self.json("model.safetensors.index.json").get("weight_map", {})
        for path in {*self.contents, *shards.values()}:
            if not _is_known(path):
                raise ValueError(f"{self.name!r} names {path!r}, which is not read.")
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            for path, values in self.contents.items():
                Path(folder, path).parent.mkdir(exist_ok=True)
                Path(folder, path).write_bytes(values.data)
            yield folder


def extra(module: str) -> Any:
    """Import a module that comes with the extra."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"Pretrained needs {module}, which comes with the extra [pretrained]. In a "
            'clone, run pip install ".[pretrained]". From a git URL, run pip install '
            '"sklearn-rep[pretrained] @ git+URL".'
        ) from error


def fetch(model: str, revision: str | None) -> Files:
    """Return the files of a folder, or of a name on the Hugging Face hub."""
    extra("transformers")
    folder = Path(model).expanduser()
    if not folder.is_dir():
        folder = _download(model, revision)
    elif revision is not None:
        raise ValueError(f"{model!r} is a folder, which has no revision.")
    stamps = [(path, path.stat().st_mtime_ns) for path in _paths(folder)]
    return _read_once(model, folder.resolve(), tuple(stamps))


@lru_cache
def _download(name: str, revision: str | None) -> Path:
    """Ask the hub once in a process. With no network, its cache on disk answers."""
    hub = extra("huggingface_hub")
    try:
        return Path(
            hub.snapshot_download(name, revision=revision, allow_patterns=[*_PATTERNS])
        )
    except (OSError, ValueError) as error:
        response = getattr(error.__cause__, "response", None)
        status = getattr(getattr(error, "response", response), "status_code", None)
        if status in (401, 403, 404) or not isinstance(error, OSError):
            at = "" if revision is None else f" at revision {revision!r}"
            raise ValueError(
                f"{name!r} is not a folder, and the Hugging Face hub offers no such "
                f"model{at}. Check the name, which has the form 'owner/model'. For a "
                "private or gated model, run `hf auth login` first."
            ) from error
        raise ConnectionError(
            f"{name!r} has not been downloaded, and the Hugging Face hub cannot be "
            "reached. Connect once, with HF_HUB_OFFLINE unset, or copy the model's "
            "folder here and pass its path."
        ) from error


@lru_cache(N_KEPT)
def _read_once(name: str, folder: Path, stamps: Any) -> Files:
    """`stamps` change with the files, which are then read again."""
    contents = _read(folder)
    if "config.json" not in contents:
        raise ValueError(
            f"{name!r} has no config.json. Pass a model of the transformers library, "
            "or a folder that its save_pretrained has written."
        )
    if not any(map(_holds_weights, contents)):
        raise ValueError(
            f"{name!r} has no model.safetensors. Other formats can run code, and are "
            "not read. Choose a model or a revision that has this file."
        )
    return Files.of(name, contents)


def _read(folder: Path) -> dict[str, np.ndarray]:
    return {
        path.relative_to(folder).as_posix(): np.frombuffer(path.read_bytes(), np.uint8)
        for path in _paths(folder)
    }


def _paths(folder: Path) -> list[Path]:
    return sorted(path for pattern in _PATTERNS for path in folder.glob(pattern))


def _is_known(path: str) -> bool:
    is_inside = ".." not in path and "\\" not in path
    return is_inside and any(fnmatchcase(path, pattern) for pattern in _PATTERNS)


def _holds_weights(path: str) -> bool:
    return path.startswith("model") and ".safetensors" in path
