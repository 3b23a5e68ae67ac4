"""Training goes on where nnabla stopped, and nnabla goes on where we did."""

import io
import os
import shutil
import signal
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from chainerlite import links as L, nnp
from chainerlite.nnp import _schema
from chainerlite.nnp._files import nntxt
from tests.nnp import nnabla_runs, recipes
from tests.nnp.building import function, variable
from tests.nnp.heads import HEADS, write_model
from tests.nnp.nnabla_runs import PROJECTS, SOLVERS, replay
from tests.nnp.recipes import values
from tests.nnp.runs import LAST, STOPPED, as_bytes, config, expect_the_unbroken_run, logged, train

pytestmark = pytest.mark.usefixtures("no_plots")

ADAM = "Adam_Adam_optimizer.h5.optimizer"
DATASET = "--dataset Training=train.csv"


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def states_in(path):
    return nnp.Nnp(path)._catalog.checkpoint.states(2**30)


def rewrite(source, target, change):
    with zipfile.ZipFile(source) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(target, "w") as archive:
        for name, data in change(members).items():
            archive.writestr(name, data)


def epochs(out):
    return [entry["epoch"] for entry in logged(Path(out))]


# From nnabla to us


@pytest.mark.parametrize("project", PROJECTS)
def test_a_run_that_nnabla_began_ends_as_its_unbroken_one(project, capsys):
    replay(project)
    before = contents("stopped")
    assert train("model.nntxt -o stopped --resume") == 0
    assert "at epoch 6, with its solver state" in capsys.readouterr().out
    assert epochs("stopped") == [6, 7, 8, 9, 10]
    expect_the_unbroken_run("stopped")
    assert set(before.values()) <= set(contents("stopped").values())
    assert [path.name for path in Path("stopped").glob("results_*")] == [LAST]


@pytest.mark.slow
@pytest.mark.parametrize("project", PROJECTS)
def test_one_file_is_enough_whatever_its_name(project):
    replay(project)
    shutil.copy("stopped/results.nnp" if project == "in_intervals" else STOPPED, "model.nnp")
    nnp.Nnp("model.nnp").get_trainer("out", max_epoch=10, resume=True, quiet=True).run()
    expect_the_unbroken_run("out", [LAST])


@pytest.mark.slow
@pytest.mark.parametrize("form", ["member", "old member", "message", "beside"])
def test_every_form_of_the_state_is_read_and_saved_again(form):
    replay("every_solver")
    data = Path("all_optimizer.protobuf.optimizer").read_bytes()

    def change(members):
        members = {k: x for k, x in members.items() if not k.endswith(".optimizer")}
        if form == "message":
            message = nnp.Nnp("model.nntxt")._catalog.whole_message()
            (stored := _schema.new_message()).ParseFromString(data)
            for whole, part in zip(message.optimizer, stored.optimizer, strict=True):
                whole.solver.states.extend(part.solver.states)
            members["model.nntxt"] = nntxt.written(message)
        name = {"member": "optimizer.protobuf.optimizer", "old member": "optimizer.protobuf"}
        return members | ({name[form]: data} if form in name else {})

    rewrite(STOPPED, "model.nnp", change)
    nnp.Nnp("model.nnp", *["all_optimizer.protobuf.optimizer"] * (form == "beside")).save("a.nnp")
    assert train("a.nnp --resume --max-epoch 10") == 0
    expect_the_unbroken_run("result", [LAST])


@pytest.mark.slow
def test_a_loop_of_ones_own_takes_the_state_up_and_saves_its_own():
    replay("every_solver")
    shutil.copy(STOPPED, "model.nnp")
    for first, last in (20, 30), (30, 40):
        archive = nnp.Nnp("model.nnp")
        for i in range(first, last):
            for name in archive.get_optimizer_names():
                archive.get_optimizer(name).update(i)
        archive.save("model.nnp")
    shutil.copy("model.nnp", LAST)
    expect_the_unbroken_run(".", [LAST])


@pytest.mark.parametrize("best", ["results.nnp", "results_best_3.nnp"])
def test_the_best_epoch_stays_until_a_better_one_comes(best):
    replay("in_intervals")
    os.remove("stopped/results.nnp")
    good = nnp.Nnp("model.nntxt", "weights.h5")
    good.get_trainer("long", max_epoch=12, quiet=True).run()
    nnp.Nnp("model.nntxt", recipes.parameter_bytes(values(good))).save(f"stopped/{best}")
    assert train("model.nntxt -o stopped --resume --max-epoch 8") == 0
    assert epochs("stopped") == [8]
    assert as_bytes(nnp.Nnp("stopped/results.nnp")) == as_bytes(good)


def test_a_run_that_was_taken_over_can_be_stopped_at_once_and_resumed():
    replay("in_intervals")
    trainer = nnp.Nnp("model.nntxt").get_trainer("stopped", resume=True, quiet=True)
    fired = []
    trainer.extend(fired.append, trigger=(1, "epoch"))
    trainer.extend(lambda trainer: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        trainer.run()
    assert (trainer.updater.iteration, fired) == (21, [])
    assert train("model.nntxt -o stopped --resume -q") == 0
    expect_the_unbroken_run("stopped")
    assert not Path("stopped/earlier-2").exists()


def test_a_parameter_that_no_loss_reads_need_not_be_there():
    nnabla_runs.write("in_intervals", epochs=2)
    spare = variable("spare", (1,), "Parameter") + function("Tanh", "spare", "unread")
    text = Path("model.nntxt").read_text()
    Path("model.nntxt").write_text(text.replace("variable {", spare + "variable {", 1))
    assert train("model.nntxt weights.h5 --max-epoch 1") == train("model.nntxt --resume") == 0
    assert epochs("result") == [1, 2]


def test_a_finished_run_is_left_as_it_is(capsys):
    replay("in_intervals")
    before = contents("whole")
    assert train("model.nntxt -o whole --resume") == 0
    assert "reached epoch 10, and max_epoch is 10; raise --max-epoch" in capsys.readouterr().out
    nnp.Nnp("model.nntxt").get_trainer("whole", resume=True, quiet=True).run()
    assert contents("whole") == before


def test_a_file_with_no_state_goes_on_with_fresh_solvers(caplog):
    replay("in_intervals")
    os.remove("stopped/results.nnp")
    assert train("model.nntxt -o stopped --resume") == 0
    assert "results_current_7.nnp' has no solver state" in caplog.text
    assert epochs("stopped") == [8, 9, 10]


def test_results_alone_give_their_weights(caplog):
    path = recipes.write(Path(), config(1), recipes.optimizer())
    (trained := nnp.Nnp(path)).get_parameters()["two/b"].array[...] = 3
    Path("run").mkdir()
    trained.save("run/results.nnp")
    before = Path("run/results.nnp").read_bytes()
    assert train("model.nnp -o run --resume") == 0
    assert "only its weights are used" in caplog.text
    trained.get_trainer("plain", quiet=True).run()
    assert as_bytes(nnp.Nnp("run/results.nnp")) == as_bytes(trained)
    assert Path("run/earlier-1/results.nnp").read_bytes() == before


# Where the state is not used


def test_without_resume_the_state_is_used_and_the_epochs_start_again(capsys):
    replay("every_solver")
    assert train(f"{STOPPED} {DATASET} --max-epoch 2") == 0
    assert "start from the state in" in capsys.readouterr().out
    assert epochs("result") == [1, 2]
    assert states_in("result/results_current_2.nnp")["Adam"].parameters["one/W"].t == 28
    assert train("result/results_current_2.nnp --resume --max-epoch 3 -o more") == 0
    assert epochs("more") == [3]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "why"),
    [
        ("--max-epoch 2", "reached epoch 5, and max_epoch is 2"),
        ("--max-epoch 6 --iter-per-epoch 1", "iter_per_epoch of 4, and this 1"),
    ],
)
def test_a_model_that_cannot_be_resumed_is_fine_tuned(caplog, options, why):
    replay("every_solver")
    assert train(f"{STOPPED} {DATASET} --resume {options}") == 0
    assert f"{why}; training starts at epoch 1, and its solver state is not used" in caplog.text
    (path,) = Path("result").glob("results_*")
    steps = states_in(path)["Adam"].parameters["one/W"].t
    assert steps == logged(Path("result"))[-1]["iteration"]


def test_a_new_link_ends_the_state(caplog):
    replay("every_solver")
    (archive := nnp.Nnp(STOPPED)).get_network("Main")["two"] = L.Linear(4, 2)
    archive.save("edited.nnp")
    assert not states_in("edited.nnp")
    archive.get_optimizer("Adam")
    assert "is not used: 'two' has a new link" in caplog.text


def test_new_classes_end_the_state_and_the_command_says_so(capsys):
    write_model(*HEADS["fc"])
    Image.new("L", (3, 1)).save("a.png")
    Path("a.csv").write_text("x,y\na.png,1\n")
    options = "--dataset Training=a.csv --dataset Validation=a.csv --resume -q"
    assert train(f"model.nnp {options} --max-epoch 1") == 0
    assert train(f"result/results.nnp {options} --max-epoch 2 --classes 3 -o new") == 0
    assert "results.nnp' is not used: --classes" in capsys.readouterr().out
    assert epochs("new") == [1, 2]


def edited(edit):
    def change(members):
        with h5py.File(buffer := io.BytesIO(members[ADAM]), "r+") as file:
            edit(file)
        return members | {ADAM: buffer.getvalue()}

    return change


def replaced(key, **dataset):
    return edited(lambda file: (file.pop(key), file.create_dataset(key, **dataset)))


def renamed(name):
    return lambda members: {name if k == ADAM else k: x for k, x in members.items()}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda members: members | {ADAM: members[ADAM][:900]}, "not a whole HDF5 file"),
        (lambda members: members | {"optimizer.protobuf": b"\xff"}, "not a whole protobuf"),
        (lambda members: members | {"chainerlite_run.json": b"[]"}, None),
        (renamed("Adam_Momentum_optimizer.h5.optimizer"), "needs that of Adam, got that of 'Mom"),
        (renamed("Other_Adam_optimizer.h5.optimizer"), "got that of 'Other'"),
        (renamed("state.optimizer"), "needs a name like"),
        (edited(lambda file: file.move("one", "three")), "no variable 'three/W'"),
        (edited(lambda file: file.pop("one/W/var")), "needs the arrays 'mean', 'var', got 'mean'"),
        (replaced("one/W/t", data=-1), "'one/W' needs a count of steps"),
        (replaced("one/b/var", data=[1.0]), "'var' needs shape (4,), got (1,)"),
        (replaced("one/b/var", data=[np.nan] * 4), "needs finite numbers, got nan"),
        (replaced("one/b/var", shape=(2**40,), dtype="f"), "less data than its shape"),
    ],
)
def test_bad_state_stops_a_resumed_run_and_is_told_of_in_any_other(capsys, caplog, change, said):
    replay("every_solver")
    rewrite(STOPPED, STOPPED, change)
    before = contents("stopped")
    assert train("model.nntxt -o stopped --resume") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "results_current_5.nnp" in line
    assert (said or "chainerlite_run.json") in line
    assert contents("stopped") == before
    assert train(f"{STOPPED} {DATASET} --max-epoch 1") == 0
    assert (said or "") in caplog.text


def test_the_size_limit_holds_for_the_state(caplog):
    replay("every_solver")
    rewrite(STOPPED, "big.nnp", replaced("one/b/var", shape=(2**21,), dtype="f"))
    nnp.Nnp("big.nnp", options=nnp.Options(size_limit=2**22)).get_optimizer("Adam")
    assert "the limit is 4,194,304" in caplog.text


@pytest.mark.parametrize(
    ("model", "said"),
    [
        ("model.nntxt --iter-per-epoch 3", "iter_per_epoch of 4, and this 3"),
        ("wider.nntxt", "needs 'two/b' of shape (5,), got (2,)"),
    ],
)
def test_another_runs_folder_is_refused(capsys, model, said):
    replay("in_intervals")
    old = 'name: "two/b" type: "Parameter" shape { dim: 2'
    Path("wider.nntxt").write_text(Path("model.nntxt").read_text().replace(old, old[:-1] + "5"))
    before = contents("stopped")
    assert train(f"{model} -o stopped --resume") == 2
    assert said in capsys.readouterr().err
    assert contents("stopped") == before


# From us to nnabla


@pytest.mark.slow
def test_we_write_the_state_that_nnabla_does():
    replay("every_solver")
    assert train("model.nntxt weights.h5 --max-epoch 5") == 0
    paths = "result/results_current_5.nnp", STOPPED
    names = [{n for n in zipfile.Path(each).root.namelist() if "optim" in n} for each in paths]
    assert names[0] == names[1]
    ours, theirs = map(states_in, paths)
    for solver in SOLVERS:
        for name, (t, arrays) in theirs[solver].parameters.items():
            kept = ours[solver].parameters[name]
            assert (kept.t, kept.arrays.keys()) == (t, arrays.keys())
            for key, array in arrays.items():
                assert_allclose(kept.arrays[key], array, 1e-3, 1e-6, err_msg=f"{solver} {key}")


@pytest.mark.slow
@pytest.mark.parametrize(("ours", "later"), [(3, [6, 7, 8, 9, 10]), (6, list(range(1, 11)))])
def test_of_a_snapshot_and_nnablas_files_the_later_holds_and_none_is_lost(ours, later):
    replay("every_solver")
    assert train(f"model.nntxt weights.h5 --max-epoch {ours}") == 0
    os.remove(f"result/results_current_{ours}.nnp")  # as nnabla does
    shutil.copytree("stopped", "result", dirs_exist_ok=True)
    assert train("model.nntxt --resume") == 0
    assert epochs("result") == later
    expect_the_unbroken_run("result", [LAST])
    assert set(contents("stopped").values()) <= set(contents("result").values())
    assert Path("result/results.nnp").exists()


@pytest.mark.nnabla
@pytest.mark.parametrize("project", PROJECTS)
def test_the_real_nnabla_begins(project):
    nnabla_runs.run(os.environ["NNABLA_PYTHON"], project)
    assert train("model.nntxt -o stopped --resume") == 0
    expect_the_unbroken_run("stopped")


@pytest.mark.nnabla
@pytest.mark.parametrize("bias", ["one/b", "one/Wb"])
@pytest.mark.parametrize("project", ["every_solver", "adversarial"])
def test_the_real_nnabla_goes_on(project, bias):
    python = os.environ["NNABLA_PYTHON"]
    nnabla_runs.write(project)
    Path("model.nntxt").write_text(Path("model.nntxt").read_text().replace("one/b", bias))
    weights = {name.replace("one/b", bias): x for name, x in recipes.weights().items()}
    nnp.save_parameters("weights.h5", weights)
    nnabla_runs.train(python, "whole", "-c", "model.nntxt", "-p", "weights.h5")
    assert train("model.nntxt weights.h5 --max-epoch 5") == 0
    nnabla_runs.train(python, "result", "-c", "model.nntxt", "-r")
    expect_the_unbroken_run("result", [LAST])
