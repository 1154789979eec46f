"""Checks that weights pass between the Python package and PyTorch, both ways and strictly.

PYTHONPATH=build/python python tools/oracle/python_weights.py
"""

import re
from collections import OrderedDict
from pathlib import Path

import fedengine
import torch
import torchvision
from torch import nn


def cnn() -> nn.Module:
    return nn.Sequential(
        OrderedDict(
            conv1=nn.Conv2d(3, 32, 5),
            after1=nn.Sequential(nn.ReLU(), nn.MaxPool2d(2)),
            conv2=nn.Conv2d(32, 64, 5),
            after2=nn.Sequential(nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
            fc1=nn.Linear(64 * 5 * 5, 512),
            after3=nn.ReLU(),
            fc2=nn.Linear(512, 10),
        )
    )


def check(name: str, net: nn.Module) -> None:
    x, y = torch.randn(8, 3, 32, 32, requires_grad=True), torch.arange(8)
    model = fedengine.Model(name, x.shape[1:], 10, device="cpu")

    def compare(direction: str) -> None:
        ours, theirs = torch.from_numpy(model.logits(x)), net.eval()(x)
        torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)
        print(f"{name}, {direction}: the logits differ by {(ours - theirs).abs().max():.1e}")

    net.train()(x)  # So that any running statistics have moved.
    model.load_state_dict(net.state_dict())
    compare("from PyTorch")
    model.train(x, y, lr=0.001)
    tensors = {key: torch.from_numpy(array) for key, array in model.state_dict().items()}
    net.load_state_dict(tensors, strict=True)
    compare("to PyTorch")


def main() -> None:
    torch.manual_seed(0)
    check("cnn", cnn())
    check("resnet18", torchvision.models.resnet18(num_classes=10))

    manual = (Path(__file__).parents[2] / "docs/python.md").read_text()
    (code,) = re.findall(r"```python\n(import torch.*?)```", manual, re.DOTALL)
    exec(code, {"model": fedengine.Model("mlp:64", (1, 28, 28), 10)})


if __name__ == "__main__":
    main()
