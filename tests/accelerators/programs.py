"""Reads the loops and conditionals of a program that is lowered for an accelerator."""

import re

import jax

from jaxops.testing._probe import inexact
from jaxops.testing._suite import probe_of

_LOOP = re.compile(r"stablehlo\.while\(.*\n\s*cond \{\n((?:.*\n)*?)\s*\} do \{")
_COUNTING = re.compile(
    r"\s*(%\w+) = stablehlo\.constant dense<(\d+)>.*\n"
    r"\s*%\w+ = stablehlo\.compare\s+LT, %iterArg\w*, \1\b.*\n"
    r"\s*stablehlo\.return.*\n"
)
_TWO_BRANCHES = re.compile(
    r'^( +)(\S+) = "stablehlo\.case"\(%(\w+)\) '
    r"(\(\{\n(?:\1 .*\n)+\1\}, \{\n(?:\1 .*\n)+\1\}\)) : \(tensor<i32>\)",
    re.MULTILINE,
)


def trip_counts(text):
    """The steps of each loop, or None for one that does not count up to a constant."""
    matches = map(_COUNTING.fullmatch, _LOOP.findall(text))
    counts = [match and int(match[2]) for match in matches]
    assert len(counts) == text.count("stablehlo.while(")
    return counts


def for_cuda_and_tpu(function, *args):
    """The text of the program for each. Neither may call a kernel, LAPACK or the host."""
    traced = jax.jit(function).trace(*args)
    texts = [traced.lower(lowering_platforms=(name,)).as_text() for name in ("cuda", "tpu")]
    assert not re.findall(r"custom_call @(?:jaxops_|lapack_|\w*callback)\w*", "".join(texts))
    return texts


def programs_of(record):
    """The texts of an op's typical and large calls, forward and backward: for CUDA, and for TPU."""
    pairs = []
    for call in (record.typical, *record.large):
        probe = probe_of(record, call)
        weights = inexact(probe.compiled.eval_shape(probe.arrays))
        pairs.append(for_cuda_and_tpu(probe.vjp, probe.arrays, weights))
    return zip(*pairs, strict=True)


def surviving_conditionals(function, *args):
    """How many conditionals of the CUDA program are left after XLA's ConditionalSimplifier.

    JAX chooses a branch by an integer, and the pass takes only conditionals on a bool. A GPU's
    compiler converts one to the other and a CPU's does not, so this does it in the text.
    """
    text = jax.jit(function).trace(*args).lower(lowering_platforms=("cuda",)).as_text()
    while (inner := _TWO_BRANCHES.sub(_on_a_bool, text)) != text:
        text = inner
    assert "stablehlo.if" in text
    device = jax.devices("cpu")[0]
    program = device.client.compile_and_load(text, [device])
    return program.hlo_modules()[0].to_string().count(" conditional(")


def _on_a_bool(match):
    indent, results, index, branches = match.groups()
    flag = f"%is_first_{index}"
    return (
        f"{indent}{flag}_0 = stablehlo.convert %{index} : (tensor<i32>) -> tensor<i1>\n"
        f"{indent}{flag} = stablehlo.not {flag}_0 : tensor<i1>\n"
        f'{indent}{results} = "stablehlo.if"({flag}) {branches} : (tensor<i1>)'
    )
