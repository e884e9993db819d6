"""Tiny models with random weights, and data that suits them."""

import json
from string import ascii_lowercase

import numpy as np
import torch
import transformers as hf
from sklearn.datasets import load_digits

from sklearn_rep import D2Isotropic, D3Augmentation, PMHRobustClassifier, Pretrained

SIZES = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 16}
MAX_TOKENS = 24
DIGITS = {"input_shape": (1, 8, 8)}


def _save(folder, build, processor):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        build().save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)


def tokenizer():
    """One that reads letter by letter."""
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    words = [*special, *ascii_lowercase, *(f"##{c}" for c in ascii_lowercase)]
    return hf.BertTokenizer(vocab={word: i for i, word in enumerate(words)})


def text_model(folder):
    config = hf.BertConfig(
        vocab_size=57,
        num_hidden_layers=2,
        max_position_embeddings=MAX_TOKENS,
        initializer_range=0.1,
        **SIZES,
    )
    return _save(folder, lambda: hf.BertModel(config), tokenizer())


def image_model(folder):
    """A classifier, whose files lack the weights of the pooler."""
    config = hf.ViTConfig(
        num_hidden_layers=1, image_size=16, patch_size=8, initializer_range=0.1, **SIZES
    )
    processor = hf.ViTImageProcessorPil(size={"height": 16, "width": 16})
    return _save(folder, lambda: hf.ViTForImageClassification(config), processor)


def wav2vec2(folder):
    config = hf.Wav2Vec2Config(
        num_hidden_layers=1,
        conv_dim=(8, 8),
        conv_stride=(20, 8),
        conv_kernel=(20, 8),
        num_conv_pos_embeddings=4,
        num_conv_pos_embedding_groups=2,
        **SIZES,
    )
    return _save(
        folder, lambda: hf.Wav2Vec2Model(config), hf.Wav2Vec2FeatureExtractor()
    )


def whisper(folder):
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
    config = hf.WhisperConfig(
        d_model=16,
        vocab_size=8,
        max_target_positions=4,
        max_source_positions=50,
        begin_suppress_tokens=None,
        **{f"{token}_token_id": 0 for token in ("pad", "bos", "eos", "decoder_start")},
        **{
            f"{side}_{k}": v
            for side in ("encoder", "decoder")
            for k, v in sizes.items()
        },
    )
    processor = hf.WhisperFeatureExtractor(chunk_length=1)
    return _save(folder, lambda: hf.WhisperModel(config), processor)


def write_json(path, value):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value))


def texts(n_rows=60, seed=0):
    """Words whose letters come from one of three parts of the alphabet."""
    rng, y = np.random.default_rng(seed), np.arange(n_rows) % 3
    words = ([*ascii_lowercase[8 * k : 8 * k + 8]] for k in y)
    return ["".join(rng.choice(w, rng.integers(6, 20))) for w in words], y


def needles(n_rows, seed=0):
    """Words whose class is one letter among many, which a mean of tokens drowns."""
    rng, y = np.random.default_rng(seed), np.arange(n_rows) % 2
    rest = ("".join(rng.choice([*ascii_lowercase[2:]], 12)) for _ in y)
    return [f"{'ab'[k]}{word}" for k, word in zip(y, rest, strict=True)], y


def images(n_rows=60):
    X, y = load_digits(n_class=3, return_X_y=True)
    return (15 * X[:n_rows]).astype(np.uint8), y[:n_rows]


def tones(n_rows=24, rate=8000):
    """A fifth of a second of one of three pitches, and then zeros."""
    rng, y = np.random.default_rng(0), np.arange(n_rows) % 3
    pitches = 300 * (1 + y) + rng.uniform(0, 40, n_rows)
    waves = 9000 * np.cos(2 * np.pi * pitches[:, None] * np.arange(rate // 5) / rate)
    return np.pad(waves, [(0, 0), (0, rate // 10)]).astype(np.int16), y


def saved_model(folder):
    """Fit the model of `released/format_*/pretrained`, and return it with results."""
    X, y = needles(400)
    model = PMHRobustClassifier(
        D3Augmentation("case") + D2Isotropic(),
        encoder=Pretrained(folder),
        hidden_layer_sizes=(4,),
        max_epochs=2,
        random_state=0,
    ).fit(X, y)
    new = needles(8, seed=1)[0]
    return model, new, model.predict_proba(new)
