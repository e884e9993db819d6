"""ResNet-18 (He et al. 2016) without its classifier, for the benchmarks.

The attribute names are those of the checkpoint ``timm/resnet18.a1_in1k``, which expects
RGB in [0, 1], less ``MEAN`` and divided by ``STD``.
"""

from collections import OrderedDict

from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn

MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)


class Block(nn.Module):
    """Two 3 x 3 convolutions beside a shortcut."""

    def __init__(self, n_in: int, n_out: int) -> None:
        super().__init__()
        stride = 1 if n_in == n_out else 2
        self.conv1 = nn.Conv2d(n_in, n_out, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(n_out)
        self.conv2 = nn.Conv2d(n_out, n_out, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(n_out)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(n_in, n_out, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(n_out))

    def forward(self, images: Tensor) -> Tensor:
        hidden = self.bn1(self.conv1(images)).relu()
        return (self.bn2(self.conv2(hidden)) + self.downsample(images)).relu()


def resnet18(pretrained: bool) -> nn.Sequential:
    """Return a network from (n, 3, height, width) images to (n, 512) pooled features.

    A pretrained network is downloaded on first use, and comes in evaluation mode.
    """
    layers: dict[str, nn.Module] = {
        "conv1": nn.Conv2d(3, 64, 7, 2, 3, bias=False),
        "bn1": nn.BatchNorm2d(64),
        "relu": nn.ReLU(),
        "maxpool": nn.MaxPool2d(3, 2, 1),
        "layer1": nn.Sequential(Block(64, 64), Block(64, 64)),
        "layer2": nn.Sequential(Block(64, 128), Block(128, 128)),
        "layer3": nn.Sequential(Block(128, 256), Block(256, 256)),
        "layer4": nn.Sequential(Block(256, 512), Block(512, 512)),
        "pool": nn.AdaptiveAvgPool2d(1),
        "flatten": nn.Flatten(),
    }
    network = nn.Sequential(OrderedDict(layers))
    if pretrained:
        weights = load_file(
            hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
        )
        del weights["fc.weight"], weights["fc.bias"]
        network.load_state_dict(weights)
        network.eval()
    return network


def as_encoder(side: int, freeze_norms: bool = False) -> dict:
    """Return the parameters that give it cifar10_5k's rows, enlarged to `side`."""
    enlarge = nn.Upsample(side, mode="bilinear")
    encoder = nn.Sequential(enlarge, *resnet18(pretrained=True))
    for layer in encoder.modules():
        if freeze_norms and isinstance(layer, nn.BatchNorm2d):
            layer.requires_grad_(False)
    return {
        "encoder": encoder,
        "input_shape": (3, 32, 32),
        "channels_last": True,
        "input_scaling": ([255 * m for m in MEAN], [255 * s for s in STD]),
    }
