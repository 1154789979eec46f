#!/usr/bin/env python3
"""FedAvg in JAX with a client's whole epoch compiled as one scan; covers the chain models."""

from collections.abc import Callable
from typing import Any

from workloads import Workload, main

RATE = 0.005
Weights = dict[int, tuple[Any, Any]]  # A weight and a bias for each layer that has them.


def build(name: str, work: Workload, variant: str, device: str, threads: int) -> Callable[[], int]:
    import jax  # here, so that XLA sizes its thread pool after the process is pinned
    import jax.numpy as jnp

    jax.config.update("jax_platforms", device)
    key = jax.random.key(0)
    if not work.layers or work.optimizer != "sgd":
        raise NotImplementedError("only the chain models and plain SGD are written in JAX")

    def forward(weights: Weights, x: jax.Array, key: jax.Array) -> jax.Array:
        """Runs the chain, creating the weights that are missing."""

        def layer(index: int, shape: tuple[int, ...]) -> tuple[jax.Array, jax.Array]:
            if index not in weights:
                weights[index] = (0.03 * jax.random.normal(key, shape), jnp.zeros(shape[-1]))
            return weights[index]

        for index, (kind, *args) in enumerate(work.layers):
            if kind == "conv":
                w, b = layer(index, (args[1], args[1], x.shape[-1], args[0]))
                x = jax.nn.relu(
                    b
                    + jax.lax.conv_general_dilated(
                        x, w, (1, 1), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")
                    )
                )
            elif kind in ("dense", "out"):
                w, b = layer(index, (x.shape[-1], args[0] if args else work.classes))
                x = jax.nn.relu(x @ w + b) if args else x @ w + b
            elif kind == "pool":
                n, h, w, c = x.shape
                x = x[:, : h // 2 * 2, : w // 2 * 2].reshape(n, h // 2, 2, w // 2, 2, c).max((2, 4))
            elif kind == "dropout":
                x = (
                    x
                    * jax.random.bernoulli(jax.random.fold_in(key, index), 1 - args[0], x.shape)
                    / (1 - args[0])
                )
            else:
                x = x.reshape(len(x), -1)
        return x

    def loss(weights: Weights, x: jax.Array, y: jax.Array, key: jax.Array) -> jax.Array:
        return -jnp.take_along_axis(
            jax.nn.log_softmax(forward(weights, x, key)), y[:, None], 1
        ).mean()

    def step(weights: Weights, batch: tuple[jax.Array, ...]) -> tuple[Weights, None]:
        return jax.tree.map(
            lambda w, g: w - RATE * g, weights, jax.grad(loss)(weights, *batch)
        ), None

    def client(weights: Weights, *batches: jax.Array) -> Weights:
        if variant != "loop":
            return jax.lax.scan(step, weights, batches)[0]
        for batch in zip(*batches, strict=True):
            weights = compiled_step(weights, batch)[0]
        return weights

    width = work.cohort if variant == "vmap" else 1
    lead = (width, work.steps, work.batch)
    xs = jax.random.normal(key, lead + work.shape[1:] + work.shape[:1])
    data: tuple[Any, ...] = (
        xs,
        jax.random.randint(key, lead, 0, work.classes),
        jax.random.split(key, lead[:2]),
    )
    start: Weights = {}
    forward(start, xs[0, 0], key)
    compiled_step = jax.jit(step)
    if variant == "vmap":
        run = jax.jit(
            lambda w, *d: jax.tree.map(
                lambda stack: stack.mean(0), jax.vmap(client, (None, 0, 0, 0))(w, *d)
            )
        )
    elif variant == "scan":
        run, data = jax.jit(client), tuple(part[0] for part in data)
    else:
        run, data = client, tuple(list(part[0]) for part in data)

    def train() -> int:
        jax.block_until_ready(run(start, *data))
        return width * work.steps * work.batch

    return train


if __name__ == "__main__":
    main(
        "jax",
        build,
        {
            "cpu": ["scan+procs", "loop+procs"],
            "central": ["scan", "loop"],
            "cuda": ["scan", "vmap"],
        },
        preload=[],
    )
