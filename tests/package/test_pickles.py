"""New pickles name public paths, and whatever an earlier release's may name is still found."""

import io
import pickle
from pathlib import Path

import pytest

from tests.processes import run

# Each line has a module of release 0.1, and the names in it that a pickle may hold.
_STORED_NAMES = (Path(__file__).parents[1] / "data/pickled-names-0.1.txt").read_text().splitlines()


@pytest.mark.parametrize("line", _STORED_NAMES, ids=lambda line: line.split()[0])
def test_a_name_that_a_stored_pickle_may_hold_is_found(line):
    module, *names = line.split()
    for name in names:
        assert callable(pickle.Unpickler(io.BytesIO()).find_class(f"chainerlite.{module}", name))


@pytest.mark.parametrize(
    "made",
    [
        "L.Classifier(C.Sequential(L.LSTM(2, 3), F.relu, L.BatchNormalization(3), F.sum))",
        "C.ChainList(L.Convolution2D(1, 2, 3), L.NStepGRU(1, 2, 2, 0), L.Linear(2)).copy()",
        "C.optimizers.Adam().setup(L.EmbedID(3, 2))",
        "C.DictSummary() << {'a': 1, 'b': F.r2_score(x, x), 'c': C.metrics.Regression(x, x)}",
        "C.Summary() << F.accuracy(x, np.int32([0, 1]))",
    ],
)
def test_a_new_pickle_names_no_private_module(made):
    printed = run(f"""
        import io, pickle, numpy as np, chainerlite as C
        from chainerlite import functions as F, links as L
        x = np.eye(2, dtype="f")
        class Watching(pickle.Unpickler):
            def find_class(self, module, name):
                print(f"{{module}}:{{name}}")
                return super().find_class(module, name)
        Watching(io.BytesIO(pickle.dumps({made}))).load()
    """)
    ours = [path for path in printed if path.startswith("chainerlite")]
    assert ours and [path for path in ours if "._" in path] == []
