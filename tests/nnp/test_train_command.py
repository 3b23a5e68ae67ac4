"""``chainerlite nnp train`` trains a file, and answers a mistake with one line."""

import signal
import sys
from pathlib import Path

import pytest

from chainerlite import nnp
from tests.nnp import recipes
from tests.nnp.recipes import dataset, monitor, optimizer
from tests.nnp.runs import RESTLESS, as_bytes, config, logged, train

pytestmark = pytest.mark.usefixtures("no_plots")


def test_it_trains_on_the_dataset_that_is_named(capsys):
    nowhere = dataset(uri="C:\\data\\train.csv")
    recipes.write(Path(), config(100, more="save_best: true"), nowhere, optimizer(), monitor())
    Path("mine.csv").write_text("題\n" + Path("train.csv").read_text(), "cp932")
    options = "--dataset Training=mine.csv --encoding cp932 --max-epoch 3 --iter-per-epoch 2"
    assert train(f"model.nnp -o out {options}") == 0
    log = logged(Path("out"))
    best = min(log, key=lambda entry: entry["valid_error"])
    assert [entry["iteration"] for entry in log] == [2, 4, 6]
    assert f"holds epoch {best['epoch']}, at which valid_error" in capsys.readouterr().out
    saved = nnp.Nnp("out/results.nnp", options=nnp.Options(encoding="cp932"))
    assert saved.get_monitor("valid_error").monitor_epoch() == best["valid_error"]


def test_ctrl_c_leaves_a_run_to_resume(capsys, monkeypatch):
    recipes.write(Path(), config(3), *RESTLESS, dropout=-1)
    update = nnp.Optimizer.update

    def interrupted(self, i):
        if (self.name, i) == ("O", 6):
            signal.raise_signal(signal.SIGINT)
        return update(self, i)

    with monkeypatch.context() as patch:
        patch.setattr(nnp.Optimizer, "update", interrupted)
        assert train("model.nnp --seed 1") == 130
    assert "iteration 7; --resume" in capsys.readouterr().err
    assert train("model.nnp --resume") == train("model.nnp --seed 1 -o whole") == 0
    assert logged(Path("result")) == logged(Path("whole"))
    assert as_bytes(nnp.Nnp("result/results.nnp")) == as_bytes(nnp.Nnp("whole/results.nnp"))


@pytest.mark.parametrize("flag", ["", "--resume"])
def test_results_that_another_run_left_are_kept(flag):
    recipes.write(Path(), config(1), optimizer())
    Path("result").mkdir()
    Path("result/results.nnp").write_bytes(b"nnabla's")
    assert train(f"model.nnp {flag}") == 0
    assert Path("result/earlier-1/results.nnp").read_bytes() == b"nnabla's"


def test_a_damaged_snapshot_does_not_cost_the_results(capsys):
    recipes.write(Path(), config(1), optimizer())
    assert train("model.nnp") == 0
    Path("result/snapshot.npz").write_bytes(b"PK")
    before = Path("result/results.nnp").read_bytes()
    assert train("model.nnp --resume --max-epoch 2") == 2
    assert "snapshot.npz" in capsys.readouterr().err
    assert Path("result/results.nnp").read_bytes() == before


def test_images_without_pillow_give_the_line_that_installs_it(capsys, monkeypatch):
    recipes.write(Path(), config(1), optimizer())
    Path("train.csv").write_text("x,y\na.png,a.png\n")
    Path("a.png").touch()
    monkeypatch.setitem(sys.modules, "PIL", None)
    assert train("model.nnp") == 2
    assert capsys.readouterr().err.endswith("pip install pillow\n")


def test_the_batch_size_replaces_the_datasets():
    recipes.write(Path(), optimizer())
    assert train("model.nnp --batch-size 2 --max-epoch 1") == 0
    assert logged(Path("result"))[0]["iteration"] == 5


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("gone.nnp", "gone.nnp"),
        ("model.nntxt", "one/W"),
        ("weights.h5", "no optimizer"),
        ("model.nnp --dataset Training=gone.csv", "no file 'gone.csv'"),
        ("model.nnp --dataset Test=train.csv", "no dataset 'Test'; it has 'Training'"),
        ("model.nnp --dataset train.csv", "as in Training=train.csv"),
        ("model.nnp --dataset Training=model.nntxt", "model.nntxt"),
        ("model.nnp --max-epoch 0", "--max-epoch must be 1 or more"),
        ("model.nnp --device cuda:99", "cuda:99"),
        ("model.nnp --encoding klingon", "klingon"),
        ("model.nnp -o train.csv", "train.csv"),
    ],
)
def test_a_mistake_gives_one_line(capsys, options, said):
    recipes.write(Path(), config(1), optimizer())
    nnp.save_parameters("weights.h5", recipes.weights())
    assert train(options) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert said in line
    assert not Path("result").exists()
