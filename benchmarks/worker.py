"""One library in a process of its own, which times a step whenever it is told to."""

import contextlib
import gc
import importlib
import multiprocessing
import os
import time
import warnings
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from benchmarks.catalogue import BY_TITLE, LIBRARIES
from benchmarks.steps import Step

_TIMEOUT_S = 180
_SAMPLED_ELEMENTS = 4096


class _Session:
    def __init__(self, library: str, device: str) -> None:
        self.library, self.device = library, device
        self.step: Step | None = None

    def load(self, title: str) -> dict[str, Any] | None:
        """Build and warm the step; return its facts and a sample of each result."""
        self.step = None
        gc.collect()
        workload = BY_TITLE[title]
        inputs = workload.inputs(np.random.default_rng(0))
        builder = importlib.import_module(f"benchmarks.{LIBRARIES[self.library].builder}")
        self.step = builder.build(self.library, workload.op, inputs, self.device)
        if self.step is None:
            return None
        results = (self.step.to_numpy(result).ravel() for result in self.step.run())
        samples = [
            r[np.random.default_rng(2).integers(0, r.size, _SAMPLED_ELEMENTS)] for r in results
        ]
        self.release(None)
        return {**self.step.facts, "samples": samples}

    def release(self, _: None) -> None:
        """Give back the GPU memory that the library keeps between runs, if it can."""
        assert self.step is not None
        self.step.release()

    def measure(self, seconds: float) -> list[float]:
        """Milliseconds of each run that starts within `seconds`."""
        assert self.step is not None
        if self.device == "cuda":
            self.step.run()  # Not timed, since it allocates what `release` gave back.
        times, deadline = [], time.perf_counter() + seconds
        while (start := time.perf_counter()) < deadline:
            self.step.run()
            times.append((time.perf_counter() - start) * 1e3)
        return times


def _serve(library: str, device: str, pipe: Connection) -> None:
    warnings.simplefilter("ignore")
    os.environ.setdefault("GLOG_minloglevel", "2")
    session = _Session(library, device)
    with contextlib.suppress(EOFError):
        while True:
            method, argument = pipe.recv()
            pipe.send(getattr(session, method)(argument))


class Worker:
    """The handle on a library's process. A crash or a hang costs that one measurement."""

    def __init__(self, library: str, device: str, start_method: str) -> None:
        self._setting = library, device
        self._context: Any = multiprocessing.get_context(start_method)
        self._start()

    def _start(self) -> None:
        self._pipe, other_end = self._context.Pipe()
        self._process = self._context.Process(
            target=_serve, args=(*self._setting, other_end), daemon=True
        )
        self._process.start()
        other_end.close()

    def stop(self) -> None:
        """End the process. Paddle would answer a gentler signal with a crash report."""
        self._process.kill()

    def ask(self, method: str, argument: Any) -> Any:
        """Call a method of the session, or raise RuntimeError and start afresh."""
        self._pipe.send((method, argument))
        answered = self._pipe.poll(_TIMEOUT_S)
        if answered:
            with contextlib.suppress(EOFError):
                return self._pipe.recv()
        self.stop()
        self._start()
        raise RuntimeError("crashed" if answered else "hung")
