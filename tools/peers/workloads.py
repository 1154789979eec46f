"""The workloads of `fedengine bench`, and the timing loop that both peers share."""

import argparse
import json
import multiprocessing
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from multiprocessing.queues import Queue
from multiprocessing.synchronize import Barrier
from typing import Any


@dataclass(frozen=True)
class Workload:
    shape: tuple[int, ...]  # of one sample: (channels, height, width), or (tokens,)
    classes: int
    batch: int
    steps: int  # local steps of an average client in a round
    cohort: int  # clients in a round
    layers: tuple[tuple[Any, ...], ...] = ()  # empty for the two models that are not plain chains
    optimizer: str = "sgd"
    central: bool = False  # one model on all the cores, with no rounds


POOL, FLATTEN = ("pool",), ("flatten",)
VOCABULARY, HIDDEN = 32_000, 128

# ("conv", channels, kernel) and ("dense", width) are followed by a ReLU; ("out",) is not.
WORKLOADS = {
    "cnn": Workload(
        (1, 28, 28),
        10,
        10,
        262,
        20,
        (("conv", 32, 5), POOL, ("conv", 64, 5), POOL, FLATTEN, ("dense", 512), ("out",)),
    ),
    "mlp": Workload((1, 28, 28), 10, 10, 11, 100, (FLATTEN, ("dense", 64), ("out",))),
    "small-cnn": Workload(
        (3, 32, 32),
        10,
        20,
        25,
        20,
        (
            ("conv", 6, 3),
            POOL,
            ("conv", 16, 3),
            POOL,
            ("conv", 32, 3),
            ("dropout", 0.25),
            FLATTEN,
            ("dense", 120),
            ("dropout", 0.2),
            ("dense", 84),
            ("dropout", 0.2),
            ("out",),
        ),
    ),
    "cross-device": Workload(
        (3, 32, 32),
        10,
        10,
        5,
        50,
        (
            ("conv", 32, 3),
            ("conv", 64, 3),
            POOL,
            ("dropout", 0.25),
            FLATTEN,
            ("dense", 128),
            ("dropout", 0.5),
            ("out",),
        ),
    ),
    "resnet18": Workload((3, 32, 32), 10, 10, 50, 10),
    "lstm": Workload((40,), 4, 10, 35, 10),
}

# Builds a variant and returns a call that trains some clients and says how many samples they saw.
Builder = Callable[[str, Workload, str, str, int], Callable[[], int]]


def _measure(
    build: Builder,
    args: tuple[str, Workload, str, str],
    cores: set[int],
    seconds: float,
    start: Barrier,
    results: "Queue[float | str]",
) -> None:
    try:
        os.sched_setaffinity(0, cores)
        train = build(*args, len(cores))
        train()
        train()
        start.wait()
        samples, began = 0, time.perf_counter()
        while time.perf_counter() - began < seconds:
            samples += train()
        results.put(samples / (time.perf_counter() - began))
    except Exception as error:  # a variant that a peer cannot run is a result too
        start.abort()
        results.put(f"{type(error).__name__}: {str(error)[:120]}")


def _varied(work: Workload, args: argparse.Namespace) -> Workload:
    batch = args.batch_size or work.batch
    steps = max(work.steps * work.batch // batch, 4)
    return replace(work, batch=batch, steps=steps, optimizer=args.optimizer, central=args.central)


def main(peer: str, build: Builder, variants: dict[str, list[str]], preload: list[str]) -> None:
    """Prints a JSON line per workload and variant, then the best of each workload.

    Each variant has its own process. The modules in `preload` are imported once for all of them.
    """
    parser = argparse.ArgumentParser(description=f"Local training throughput of {peer}.")
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--batch-size", type=int)
    parser.add_argument("--optimizer", default="sgd", choices=["sgd", "momentum", "adam"])
    parser.add_argument("--central", action="store_true", help="one model on all the CPU's cores")
    parser.add_argument("--variant", action="append", help="'+procs' runs one process per core")
    parser.add_argument("--seconds", type=float, default=4)
    args = parser.parse_args()
    # Stops glibc from unmapping large tensors between steps, which costs the peers up to a third.
    os.environ.update(MALLOC_MMAP_THRESHOLD_=str(1 << 30), MALLOC_TRIM_THRESHOLD_=str(1 << 32))
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(preload)
    cores = os.sched_getaffinity(0)
    for name in args.workloads:
        rates: dict[str, int] = {}
        for variant in args.variant or variants["central" if args.central else args.device]:
            groups = [{core} for core in cores] if variant.endswith("+procs") else [cores]
            start, results = context.Barrier(len(groups)), context.Queue()
            job = (
                name,
                _varied(WORKLOADS[name], args),
                variant.removesuffix("+procs"),
                args.device,
            )
            workers = [
                context.Process(target=_measure, args=(build, job, g, args.seconds, start, results))
                for g in groups
            ]
            for worker in workers:
                worker.start()
            parts = [results.get(timeout=900) for _ in workers]
            for worker in workers:
                worker.join()
            row: dict[str, object] = {
                "peer": peer,
                "workload": name,
                "device": args.device,
                "variant": variant,
            }
            if errors := [part for part in parts if isinstance(part, str)]:
                row["error"] = errors[0]
            else:
                row["samples_per_s"] = rates[variant] = round(sum(parts))
            print(json.dumps(row), flush=True)
        if rates:
            best = max(rates, key=rates.__getitem__)
            print(
                json.dumps(
                    {"peer": peer, "workload": name, "best": best, "samples_per_s": rates[best]}
                )
            )
