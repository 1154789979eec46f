#!/usr/bin/env python3
"""FedAvg in PyTorch as an expert would write it: resident data, no loader, no per-client copies."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn
from workloads import HIDDEN, VOCABULARY, Workload, main

RATE = 0.005
Step = Callable[[torch.Tensor, torch.Tensor], None]


class TextLstm(nn.Module):
    def __init__(self, classes: int, sparse: bool, by_hand: bool) -> None:
        super().__init__()
        self.by_hand = by_hand  # vmap has no rule for nn.LSTM's own kernel
        self.embedding = nn.Embedding(VOCABULARY, HIDDEN, sparse=sparse)
        self.lstm = nn.LSTM(HIDDEN, HIDDEN, num_layers=2, batch_first=True)
        self.out = nn.Linear(HIDDEN, classes)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        x = self.embedding(tokens)
        if not self.by_hand:
            return self.out(self.lstm(x)[0][:, -1])
        for w_ih, w_hh, b_ih, b_hh in self.lstm.all_weights:
            h = c = torch.zeros_like(x[:, 0])
            states = []
            for gates in F.linear(x, w_ih, b_ih + b_hh).unbind(1):
                i, f, g, o = (gates + F.linear(h, w_hh)).chunk(4, 1)
                c = f.sigmoid() * c + i.sigmoid() * g.tanh()
                h = o.sigmoid() * c.tanh()
                states.append(h)
            x = torch.stack(states, 1)
        return self.out(h)


def make_layers(kind: str, args: list[Any], inputs: int, classes: int) -> list[nn.Module]:
    layers: dict[str, Callable[[], list[nn.Module]]] = {
        "conv": lambda: [nn.Conv2d(inputs, *args), nn.ReLU(inplace=True)],
        "dense": lambda: [nn.Linear(inputs, *args), nn.ReLU(inplace=True)],
        "out": lambda: [nn.Linear(inputs, classes)],
        "pool": lambda: [nn.MaxPool2d(2)],
        "dropout": lambda: [nn.Dropout(*args)],
        "flatten": lambda: [nn.Flatten()],
    }
    return layers[kind]()


def make_model(name: str, work: Workload, device: str, vmap: bool) -> nn.Module:
    if name == "lstm":
        sparse = device == "cpu" and not vmap and work.optimizer == "sgd"
        return TextLstm(work.classes, sparse, by_hand=vmap)
    if name == "resnet18":
        from torchvision.models import resnet18

        return resnet18(num_classes=work.classes)
    model = nn.Sequential()
    for kind, *args in work.layers:
        inputs = model(torch.zeros(1, *work.shape)).shape[1]
        model.extend(make_layers(kind, args, inputs, work.classes))
    return model


def captured(step: Step, x: torch.Tensor, y: torch.Tensor) -> Step:
    """The step as a CUDA graph that reads its batch from fixed buffers."""
    x, y, side = x.clone(), y.clone(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            step(x, y)
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step(x, y)

    def replay(next_x: torch.Tensor, next_y: torch.Tensor) -> None:
        x.copy_(next_x)
        y.copy_(next_y)
        graph.replay()

    return replay


def make_step(
    loss: Callable[..., torch.Tensor], parameters: list[torch.Tensor], optimizer: str
) -> Step:
    def plain_step(x: torch.Tensor, y: torch.Tensor) -> None:
        gradients = torch.autograd.grad(loss(x, y), parameters)
        with torch.no_grad():
            torch._foreach_add_(parameters, gradients, alpha=-RATE)

    if optimizer == "sgd":
        return plain_step
    fused = (
        torch.optim.Adam(parameters, fused=True, capturable=parameters[0].is_cuda)
        if optimizer == "adam"
        else torch.optim.SGD(parameters, RATE, momentum=0.9, fused=True)
    )

    def step(x: torch.Tensor, y: torch.Tensor) -> None:
        fused.zero_grad()
        loss(x, y).backward()
        fused.step()

    return step


def build(name: str, work: Workload, variant: str, device: str, threads: int) -> Callable[[], int]:
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # or the averages of Adam and momentum slow down as they decay
    torch.backends.cudnn.benchmark = True
    if device == "cuda":
        torch.set_float32_matmul_precision("high")  # TF32, as the engine uses by default
    options = variant.split("+")
    model = make_model(name, work, device, "vmap" in options).to(device)
    width = work.cohort if "vmap" in options else 1
    lead = (work.steps, width, work.batch) if "vmap" in options else (work.steps, work.batch)
    xs = (
        torch.randint(VOCABULARY, (*lead, *work.shape))
        if name == "lstm"
        else torch.randn((*lead, *work.shape))
    )
    xs, ys = list(xs.to(device)), list(torch.randint(work.classes, lead).to(device))
    if "nhwc" in options and name != "lstm":
        model = model.to(memory_format=torch.channels_last)
        xs = [x.contiguous(memory_format=torch.channels_last) for x in xs]

    if "vmap" in options:
        stacked, buffers = torch.func.stack_module_state([model] * width)
        parameters = list(stacked.values())
        each = torch.vmap(
            lambda p, b, x, y: F.cross_entropy(torch.func.functional_call(model, (p, b), x), y),
            randomness="different",
        )

        def loss(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
            return each(stacked, buffers, x, y).sum()
    else:
        parameters = list(model.parameters())

        def loss(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
            return F.cross_entropy(model(x), y)

    step = make_step(
        torch.compile(loss) if "compile" in options else loss, parameters, work.optimizer
    )
    run = captured(step, xs[0], ys[0]) if "graph" in options else step
    start = [p.detach().clone() for p in parameters]
    total = [torch.zeros_like(p) for p in start]

    def train() -> int:
        if not work.central:
            with torch.no_grad():
                torch._foreach_copy_(parameters, start)
        for x, y in zip(xs, ys, strict=True):
            run(x, y)
        if not work.central:
            with torch.no_grad():
                torch._foreach_add_(total, parameters, alpha=1 / work.cohort)
        if device == "cuda":
            torch.cuda.synchronize()
        return width * work.steps * work.batch

    return train


if __name__ == "__main__":
    main(
        "pytorch",
        build,
        {
            "cpu": ["eager", "eager+procs", "nhwc+procs", "compile+procs"],
            "central": ["eager", "nhwc", "compile", "nhwc+compile"],
            "cuda": ["eager", "nhwc+graph", "vmap", "vmap+graph"],
        },
        preload=["torch", "torch._dynamo", "torchvision"],
    )
