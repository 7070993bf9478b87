"""The suite compiles thousands of tiny programs, so it asks XLA for quick code, not fast code."""

from importlib import metadata

# Option: (for the tests, XLA's default).
_OPTIONS = {
    "xla_backend_optimization_level": (0, 3),
    "xla_llvm_disable_expensive_passes": (True, False),
    "xla_cpu_parallel_codegen_split_count": (1, 32),
}
if metadata.version("jaxlib").startswith("0.10."):  # Its older emitters take a third of the time.
    _OPTIONS["xla_cpu_use_fusion_emitters"] = (False, True)

QUICK_FLAGS = " ".join(f"--{name}={str(quick).lower()}" for name, (quick, _) in _OPTIONS.items())
USERS_OPTIONS = {name: default for name, (_, default) in _OPTIONS.items()}

if __name__ == "__main__":
    print(QUICK_FLAGS)
