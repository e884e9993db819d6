"""The layers of any module, and their modes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeGuard, TypeVar

from torch import nn

Layer = TypeVar("Layer", bound=nn.Module)


def is_plain(layer: nn.Module, kind: type[Layer]) -> TypeGuard[Layer]:
    """Tell whether a layer does just what `kind` does: no subclass, and no hook."""
    return type(layer) is kind and not (
        layer._forward_hooks or layer._forward_pre_hooks
    )


def flat_layers(model: nn.Module) -> Iterator[nn.Module]:
    """Yield the steps of nested plain sequences, or else the model itself."""
    if is_plain(model, nn.Sequential):
        for layer in model:
            yield from flat_layers(layer)
    else:
        yield model


def trunk_of(encoder: nn.Sequential) -> nn.Sequential:
    """Return the part that gives a CNN's last map, or the output of a user's module.

    Of a plain MLP it is all but the last layer.
    """
    flats = [i for i, layer in enumerate(encoder) if isinstance(layer, nn.Flatten)]
    return nn.Sequential(*list(encoder)[: flats[-1] + 1 if flats else -1])


def set_training_mode(model: nn.Module) -> None:
    """Leave out a normalisation whose weights are frozen: its statistics are too."""
    model.train()
    for module in model.modules():
        is_frozen = {p.requires_grad for p in module.parameters(False)} == {False}
        if is_frozen and getattr(module, "track_running_stats", False):
            module.eval()


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Put a model in evaluation mode, and then each of its modules back in its own."""
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        yield
    finally:
        for module, training in modes:
            module.training = training
