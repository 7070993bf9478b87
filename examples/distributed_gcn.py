"""Train the model of digits_gcn.py on two local processes, each holding half of the edges."""

import argparse
import socket
import subprocess
import sys

import digits_gcn
import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

PROCESSES = 2


def shard(data: digits_gcn.Data) -> digits_gcn.Data:
    """Split the edges over all devices, padded with -1 to equal shares, and copy the rest."""
    mesh = jax.make_mesh((jax.device_count(),), ("edges",))

    def place(name: str, values: np.ndarray) -> jax.Array:
        spec = PartitionSpec()
        if name in ("src", "dst", "weights"):
            padding = np.full((-len(values) % mesh.size, *values.shape[1:]), -1, values.dtype)
            values, spec = np.concatenate([values, padding]), PartitionSpec("edges")
        return jax.make_array_from_callback(
            values.shape, NamedSharding(mesh, spec), values.__getitem__
        )

    placed = digits_gcn.Data(*map(place, data._fields, jax.device_get(data)))
    jax.set_mesh(mesh)
    return placed


def work(process: int, address: str, steps: int) -> None:
    """One process's part. The model's code is the same as for a single process."""
    jax.distributed.initialize(address, PROCESSES, process, coordinator_bind_address=address)
    loss, accuracy = digits_gcn.train(shard(digits_gcn.load()), steps, quiet=process != 0)
    if process == 0:
        print(f"processes: {jax.process_count()}, loss: {loss:.6f}, test accuracy: {accuracy:.1%}")
    jax.distributed.shutdown()


def launch(steps: int) -> int:
    """Start the processes on a free loopback port, and wait for them."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [sys.executable, __file__, f"--steps={steps}", f"--address={address}"]
    workers = [subprocess.Popen([*command, f"--process={i}"]) for i in range(PROCESSES)]
    try:
        return int(any(worker.wait() for worker in workers))
    finally:
        for worker in workers:
            worker.kill()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=digits_gcn.STEPS)
    parser.add_argument("--process", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--address", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.process is None:
        sys.exit(launch(options.steps))
    work(options.process, options.address, options.steps)
