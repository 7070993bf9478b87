"""Every library and workload, by name."""

from typing import NamedTuple

from benchmarks import gpu_workloads, workloads


class Library(NamedTuple):
    """Its heading in a table, the module that builds its steps, and the packages that it needs."""

    heading: str
    builder: str
    packages: str


LIBRARIES = {
    "jaxops": Library("jaxops", "jax_steps", "jaxops"),
    "xla": Library("XLA only", "jax_steps", "jaxops"),
    "plain": Library("Plain JAX", "jax_steps", "jax"),
    "torch": Library("PyTorch", "torch_steps", "torch"),
    "csr": Library("Two CSRs", "torch_steps", "torch"),
    "pyg": Library("PyG", "torch_steps", "torch_geometric"),
    "compiled": Library("Compiled PyG", "torch_steps", "torch_geometric"),
    "paddle": Library("Paddle", "paddle_steps", "paddlepaddle"),
    "onnx": Library("ONNX Runtime", "onnx_steps", "onnxruntime paddle2onnx"),
    "pairs": Library("All pairs", "jax_steps", "jaxops"),
    "jaxmd": Library("jax-md", "jaxmd_steps", "jax-md"),
    "specialist": Library("Specialist", "specialist_steps", "scipy faiss-cpu vesin fpsample"),
}
GROUPS = workloads.GROUPS | gpu_workloads.GROUPS
DEFAULT_GROUPS = {"cpu": [*workloads.GROUPS, "eager"], "cuda": [*gpu_workloads.GROUPS]}
BY_TITLE = {workload.title: workload for group in GROUPS.values() for workload in group}
