#!/usr/bin/env python3
"""Deploys the app on this machine alone, and sets its accuracy beside the simulator's.

A SuperLink, and a SuperNode for each client, are separate processes that listen on 127.0.0.1.
"""

import argparse
import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import fedengine
import numpy as np

APP = Path(__file__).resolve().parent
HOST = "127.0.0.1"


def environment(folder: Path) -> dict[str, str]:
    return {
        **{name: value for name, value in os.environ.items() if not name.startswith("FLWR_")},
        "FLWR_HOME": str(folder),
        "FLWR_TELEMETRY_ENABLED": "0",
        "FLWR_DISABLE_UPDATE_CHECK": "1",
        "no_proxy": HOST,
        # Flower starts its other programs by name.
        "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"],
    }


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as held:
        sockets = [held.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


@contextlib.contextmanager
def started(folder: Path, name: str, *command: object) -> Iterator[subprocess.Popen[bytes]]:
    """A process with its output in NAME.log, which is gone, with its children, at the end."""
    with (folder / f"{name}.log").open("wb") as log:
        process = subprocess.Popen(
            [str(word) for word in command],
            cwd=folder,
            env=environment(folder),
            stdout=log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(10)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def deploy(folder: Path, config: dict[str, object]) -> None:
    """Plays the rounds on the files in `folder`, and leaves the model there if they succeed."""
    port, *node_ports = free_ports(1 + len(list(folder.glob("client-*.npz"))))
    address = f"{HOST}:{port}"
    (folder / "config.toml").write_text(
        f'[superlink]\ndefault = "here"\n[superlink.here]\naddress = "{address}"\ninsecure = true\n'
    )
    (folder / "run.toml").write_text(
        "".join(f"{name} = {json.dumps(value)}\n" for name, value in config.items())
    )
    with contextlib.ExitStack() as running:
        processes = []

        def start(name: str, *command: object) -> None:
            processes.append(running.enter_context(started(folder, name, *command)))

        def all_alive() -> bool:
            time.sleep(0.1)
            return all(process.poll() is None for process in processes)

        local = ["--insecure", "--host", HOST, "--port"]
        # Left to itself, the SuperLink would start the server's app where it could not be ended.
        apart = ["--isolation", "process", "--disable-runtime-dependency-installation"]
        start("link", "flower-superlink", *local, port, *apart)
        while all_alive():
            with contextlib.suppress(ConnectionError), socket.create_connection((HOST, port)):
                break
        start("server", "flower-superexec", "--insecure", "--runtime-api-address", address)
        for client, own_port in enumerate(node_ports):
            site = ["--node-config", f'client={client} data="client-{client}.npz"']
            start(
                f"node-{client}",
                "flower-supernode",
                *local,
                own_port,
                "--superlink",
                address,
                *site,
            )
        start("run", "flwr", "run", APP, "here", "--run-config", "run.toml", "--stream")
        while all_alive():
            pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="fashion-mnist")
    parser.add_argument("--partition", default="dirichlet:0.5")
    parser.add_argument("--model", default="mlp:64")
    parser.add_argument("--clients", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--lr", type=float, default=0.01)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a new folder, to keep the logs and the model in")
    options = vars(parser.parse_args())
    keep = options.pop("keep")
    split = {name: options[name] for name in ("dataset", "partition", "clients", "seed")}
    # Being told to end, like Ctrl-C, must end Flower's processes too.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)

    simulated = fedengine.run(**options)
    data = fedengine.load(**split)
    # The simulator scales its samples as it batches them. Bytes get the same scaling from a Model.
    scale, shift = (1, 0) if data.x.dtype == np.uint8 else data.scaling
    x, test_x = (samples * scale + shift for samples in (data.x, data.test[0]))
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary) if keep is None else keep.resolve()
        folder.mkdir(parents=True, exist_ok=keep is None)
        np.savez(folder / "test.npz", x=test_x, y=data.test[1])
        for client, rows in enumerate(data.clients):
            np.savez(folder / f"client-{client}.npz", x=x[rows], y=data.y[rows])

        names = ("model", "seed", "clients", "rounds", "epochs", "batch-size", "lr")
        config: dict[str, object] = {n: simulated.options[n.replace("-", "_")] for n in names}
        deploy(folder, config | {"classes": data.classes})
        if not (folder / "model.safetensors").exists():
            logs = (f"{log.name}:\n{log.read_text()}" for log in sorted(folder.glob("*.log")))
            sys.exit("\n".join([*logs, "Flower saved no model."]))
        deployed = fedengine.Model.load(folder / "model.safetensors").evaluate(test_x, data.test[1])

    print(f"Simulator: {simulated.accuracy:.2%}")
    print(f"Flower:    {deployed.accuracy:.2%}")


if __name__ == "__main__":
    main()
