import numpy as np
from numpy.testing import assert_array_equal

from sklearn_rep.kernel_vicreg._stream import with_recent_rows


def test_a_stream_keeps_only_its_latest_rows():
    stream = np.arange(1500.0)[:, None]
    window, recent = with_recent_rows(stream[:1400], None)
    assert len(window) == 1400
    window, recent = with_recent_rows(stream[1400:], recent)
    assert_array_equal(window, stream[500:])
    assert_array_equal(recent, stream[500:])
