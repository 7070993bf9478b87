"""What a loaded model costs before its first result, as it grows deep or large. It needs Paddle."""

import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from typing import Any

# Layers, and their width.
_NETWORKS = [(50, 256), (200, 256), (800, 256), (16, 4096)]
_ROWS = 64


def _save(prefix: str, depth: int, width: int) -> None:
    import paddle

    def block() -> list[Any]:
        return [paddle.nn.Linear(width, width), paddle.nn.LayerNorm(width), paddle.nn.ReLU()]

    network = paddle.nn.Sequential(*(layer for _ in range(depth) for layer in block()))
    paddle.jit.save(network, prefix, [paddle.static.InputSpec([_ROWS, width])])


def _seconds(run: Callable[[], Any]) -> tuple[Any, str]:
    start = time.perf_counter()
    return run(), f"{time.perf_counter() - start:.2f}"


def _measure(prefix: str, depth: int, width: int) -> None:
    import jax

    import jaxops
    from benchmarks import plain_models

    x = jax.numpy.ones((_ROWS, width))
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    model, loading = _seconds(lambda: jaxops.load_model(prefix))
    growth = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024
    size = sum(weight.nbytes for weight in model.params.values())
    cells = [f"{depth} of width {width:,}", f"{size / 1e6:,.0f}", loading, f"{growth / 1e6:,.0f}"]
    for apply in (model.apply, lambda *args: plain_models.run(model._program, *args)):
        jax.clear_caches()
        cells.append(_seconds(lambda f=apply: jax.jit(f).lower(model.params, x).compile())[1])
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    """Print a table. Each step has a process of its own, so that its peak of memory is its own."""
    print("| Layers | Weights MB | Load s | MB to load | Compile s | Plain JAX compile s |")
    print("| --- " * 6 + "|", flush=True)
    for depth, width in _NETWORKS:
        with tempfile.TemporaryDirectory() as folder:
            for step in (_save, _measure):
                arguments = f"{folder}/model", depth, width
                process = multiprocessing.get_context("spawn").Process(target=step, args=arguments)
                process.start()
                process.join()
                if process.exitcode:
                    raise SystemExit(process.exitcode)


if __name__ == "__main__":
    main()
