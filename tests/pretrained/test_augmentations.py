import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklearn_rep.augmentations import add_noise, change_case, change_speed, typos


@given(st.lists(st.text(), min_size=1), st.integers(0, 99))
def test_typos_keep_all_that_is_no_letter(texts, seed):
    def others(text):
        return [c for c in text if not c.isalpha()]

    changed = typos(texts, seed, rate=0.5)
    assert list(map(others, changed)) == list(map(others, texts))
    assert typos(texts, seed, rate=0) == texts


def test_the_rate_is_the_chance_of_a_typo_in_a_letter():
    changed = typos(["xy"] * 4000, 0, rate=0.15)
    assert np.mean([t == "xy" for t in changed]) == pytest.approx(0.85**2, abs=0.02)
    assert not any(c.isascii() for c in typos(["привет" * 20], 0, rate=0.5)[0])


def test_case_is_all_that_changes():
    assert set(change_case(["lost Card"] * 30, 0)) == {
        "lost card",
        "LOST CARD",
        "Lost Card",
    }


def test_noise_has_the_ratio_asked_for_and_leaves_the_padding():
    X = np.pad(np.full((2, 4000), 100, np.int16), [(0, 0), (0, 9)])
    noise = add_noise(X, 0, snr=(20, 20)) - X
    assert noise[:, :4000].std() == pytest.approx(10, rel=0.05)
    assert not noise[:, 4000:].any()


def test_a_faster_recording_is_shorter_and_higher():
    tone = np.pad(np.cos(2 * np.pi * 0.05 * np.arange(1000)), (0, 1000))
    changed = change_speed(np.tile(tone, (20, 1)), 0)
    lengths = np.array([len(np.trim_zeros(row, "b")) for row in changed])
    pitches = np.abs(np.fft.rfft(changed)).argmax(axis=1) / 2000
    assert lengths.min() < 950 and lengths.max() > 1050
    np.testing.assert_allclose(pitches * lengths, 50, rtol=0.01)
