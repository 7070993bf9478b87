"""What a release has offered keeps working. `released.txt` lists it, and may only grow."""

import inspect
import pickle

import jax
import numpy as np
import pytest

import jaxops.testing
from jaxops.testing.__main__ import _main
from tests.helpers import ROOT

RELEASED = (ROOT / "tests/released.txt").read_text().splitlines()


@pytest.mark.parametrize("line", RELEASED, ids=lambda line: line.partition("(")[0])
def test_name_and_signature(line):
    name, bracket, parameters = line.partition("(")
    owner, _, attribute = name.rpartition(".")
    owner = eval(owner)
    assert inspect.isclass(owner) or attribute in owner.__all__
    found = getattr(owner, attribute)
    if not bracket:
        return
    before = inspect.signature(eval(f"lambda {parameters[:-1]}: None")).parameters
    now = inspect.signature(found).parameters
    kept = [p.replace(annotation=p.empty) for p in now.values() if p.name in before]
    assert repr(kept) == repr(list(before.values()))
    added = [p for p in now.values() if p.name not in before]
    assert all(p.default is not p.empty for p in added)
    assert not before or all(p.kind is p.KEYWORD_ONLY for p in added)  # Else one could shift.


def test_flags_of_the_audit_command(capsys):
    for arguments, status in ((["--help"], 0), (["no_such_op"], 2), (["("], 2)):
        with pytest.raises(SystemExit) as caught:
            _main(arguments)
        assert caught.value.code == status
    assert "[ops]" in capsys.readouterr().out


@pytest.mark.parametrize("module", [b"norms", b"norms.lengths"], ids=["0.1.0", "0.2.0"])
def test_a_pickled_layer_opens(module):
    stored = (
        b"ccopy_reg\n_reconstructor\np0\n(cjaxops._ops." + module + b"\nPairwiseDistance"
        b"\np1\nc__builtin__\nobject\np2\nNtp3\nRp4\n(dp5\nVp\np6\nF1.0\nsVepsilon\np7"
        b"\nF0.0\nsVkeepdim\np8\nI01\nsVname\np9\nNsb."
    )
    assert pickle.loads(stored) == jaxops.nn.PairwiseDistance(1, 0, True)


@pytest.mark.parametrize("release", ["0.2.0", "0.3.0"])
def test_a_pickled_graph_opens(release):
    """Stored by that release, from `make_graph([0, 1, 2, -1], [1, 1, 0, -1], 3, 2)`."""
    graph = pickle.loads((ROOT / f"tests/graph_{release}.pickle").read_bytes())
    assert (graph.num_nodes, graph.out_size, graph.src_index.tolist()) == (3, 2, [0, 1, 2, -1])
    assert graph.send_u_recv([1.0, 2.0, 4.0]).tolist() == [4, 3]
    assert graph.in_degree.tolist() == [1, 2]


def test_a_graph_pickles_as_its_edges():
    graphs = [jaxops.geometric.make_graph([0, 1, 2], dst, 3, 2) for dst in ([1, 1, 0], [0, -1, 0])]
    stacked = jax.tree.map(lambda *leaves: jax.numpy.stack(leaves), *graphs)
    stored = pickle.dumps([graphs[0], stacked])
    assert stored.count(b"jaxops") == 1  # The class, and nothing of its layout.
    single, both = pickle.loads(stored)
    x = np.float32([1, 2, 4])
    assert single.send_u_recv(x).tolist() == [4, 3]
    assert jax.vmap(lambda graph: graph.send_u_recv(x))(both).tolist() == [[4, 3], [5, 0]]
