"""Check that ResNet-18's files mean the same to torchvision and to fedengine, in both directions.

    python tools/oracle/resnet_files.py build/tests/nn/nn_tests

It needs PyTorch, torchvision and safetensors. fedengine's half is a hidden case of that program.
"""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models import resnet18

CLASSES = 10
TOLERANCE = 1e-4


def agree(what: str, got: Tensor, wanted: Tensor) -> bool:
    error, size = float((got - wanted).abs().max()), float(wanted.abs().max())
    print(f"{what}: logits of up to {size:.2f} differ by at most {error:.1e}")
    return error <= TOLERANCE * size


def exchange(program: Path, folder: Path, name: str, model: nn.Module) -> bool:
    images, labels = torch.randn(8, 3, 64, 48) + 0.5, torch.randint(CLASSES, (8,))
    # A few steps move every weight and statistic off its initial value.
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for _ in range(3):
        optimizer.zero_grad()
        functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
    save_file(model.state_dict(), folder / "theirs.safetensors")
    save_file(
        {"images": images, "labels": labels.int()}, folder / "batch.safetensors", {"model": name}
    )

    subprocess.run([program, "[torchvision]"], cwd=folder, check=True)
    ours = load_file(folder / "logits.safetensors")
    with torch.no_grad():
        here = agree(f"{name}, torchvision's file here", ours["theirs"], model.eval()(images))
        model.load_state_dict(load_file(folder / "ours.safetensors"))
        there = agree(f"{name}, our file in torchvision", model(images), ours["ours"])
    return here and there


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nn_tests", type=Path)
    program = parser.parse_args().nn_tests.resolve()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    models = {
        "resnet18": resnet18(num_classes=CLASSES),
        "resnet18-gn": resnet18(num_classes=CLASSES, norm_layer=partial(nn.GroupNorm, 2)),
    }
    with tempfile.TemporaryDirectory() as folder:
        results = [exchange(program, Path(folder), *named) for named in models.items()]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
