"""Common changes of texts and sounds, for ``D3Augmentation`` with ``Pretrained``."""

from ._core import add_noise, change_case, change_speed, typos

__all__ = ["add_noise", "change_case", "change_speed", "typos"]
