"""Packages load their names at first use, and otherwise behave as if they had them all along."""

import importlib
import pickle

import pytest

from chainerlite import links, optimizers
from chainerlite.compat._paths import MODULES
from tests.processes import run


def test_a_family_is_loaded_when_one_of_its_names_is_used():
    printed = run("""
        import sys
        from chainerlite import functions as F, links, optimizers, training
        families = "functions._", "links._", "optimizers._", "training.", "compat", "dataset"
        loaded = [name for name, module in sys.modules.items() if hasattr(module, "__file__")]
        print(sum(name.removeprefix("chainerlite.").startswith(families) for name in loaded))
        print("relu" in vars(F), F.relu is vars(F)["relu"])
        print("chainerlite.functions._activations.fixed" in sys.modules)
        print("chainerlite.functions._losses.crf" in sys.modules)
    """)
    assert printed == ["0", "False", "True", "True", "False"]


def test_dir_and_star_show_names_that_are_not_loaded_yet():
    printed = run("""
        import chainerlite
        from chainerlite import functions, training
        print(set(functions.__all__) <= set(dir(functions)), "nnp" in dir(chainerlite))
        from chainerlite.training.extensions import *
        print(dump_graph is DumpGraph, functions.mean is functions.average)
        print(training.extension.Extension is training.Extension)
    """)
    assert printed == ["True"] * 5


def test_a_name_assigned_before_its_first_use_stays():
    assert run("from chainerlite import functions as F; F.relu = 1; F.tanh; print(F.relu)") == ["1"]


@pytest.mark.parametrize("path", ["", *MODULES])
def test_a_module_has_all_that_it_lists_and_explains_the_rest(path):
    module = importlib.import_module(f"chainerlite.{path}".rstrip("."))
    assert all(hasattr(module, name) for name in getattr(module, "__all__", ()))
    with pytest.raises(AttributeError, match="nonesuch does not exist in chainerlite"):
        module.nonesuch  # noqa: B018
    assert not hasattr(module, "__main__") and not hasattr(module, "a.b")


def test_a_pickle_loads_in_a_process_that_has_imported_nothing(tmp_path):
    optimizer = optimizers.Adam().setup(links.Classifier(links.Linear(2, 3)))
    (tmp_path / "saved").write_bytes(pickle.dumps(optimizer))
    code = "import pickle; print(pickle.load(open('saved', 'rb')).target.count_params())"
    assert run(code) == ["9"]


# Goes back to the state after `import chainerlite`. Compiled modules are kept, for speed.
_FORGETTING = """
        import importlib, pkgutil, sys
        sys.dont_write_bytecode, sys.pycache_prefix = False, "compiled"
        import chainerlite
        at_start = {name: set(vars(module)) for name, module in sys.modules.items()}

        def forget():
            for name in [name for name in sys.modules if name.startswith("chainerlite")]:
                if name not in at_start:
                    del sys.modules[name]
                    continue
                for key in vars(sys.modules[name]).keys() - at_start[name]:
                    del vars(sys.modules[name])[key]
"""


@pytest.mark.slow
def test_any_module_may_be_the_first_to_load():
    printed = run(f"""{_FORGETTING}
        for _, name, _ in list(pkgutil.walk_packages(chainerlite.__path__, "chainerlite.")):
            if not name.startswith(("chainerlite.nnp.", "chainerlite.__main__")):
                forget()
                print(importlib.import_module(name).__name__)
    """)
    assert "chainerlite.training._resuming" in printed


@pytest.mark.slow
def test_threads_may_use_names_for_the_first_time_at_once():
    printed = run(f"""{_FORGETTING}
        import operator
        from concurrent.futures import ThreadPoolExecutor
        sys.setswitchinterval(1e-5)
        names = '''Chain Sequential links.Classifier links.LSTM links.Linear functions.relu Summary
            training.Trainer training.extensions.Evaluator optimizers.Adam iterators.SerialIterator
            serializers.save_npz datasets.TupleDataset dataset.concat_examples'''.split()
        for _ in range(10):
            forget()
            with ThreadPoolExecutor(len(names)) as pool:
                found = list(pool.map(lambda name: operator.attrgetter(name)(chainerlite), names))
            print([each.__name__ for each in found] == [name.split(".")[-1] for name in names])
    """)
    assert printed == ["True"] * 10
