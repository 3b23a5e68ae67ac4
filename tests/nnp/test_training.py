"""A whole file trains through the Trainer, keeps its best epoch and resumes exactly."""

import signal

import numpy as np
import pytest

from chainerlite import nnp, serializers
from tests.nnp import recipes
from tests.nnp.recipes import dataset, monitor, optimizer, values
from tests.nnp.runs import ADAM, RESTLESS, as_bytes, config, logged


def test_it_logs_prints_and_plots_what_the_optimizer_and_the_monitor_return(tmp_path, capsys):
    pytest.importorskip("matplotlib")
    path = recipes.write(tmp_path, config(2), optimizer(), monitor())
    nnp.Nnp(path).get_trainer(out := tmp_path / "out").run()
    by_hand = nnp.Nnp(path)
    for epoch, entry in enumerate(logged(out)):
        losses = [by_hand.get_optimizer("O").update(4 * epoch + i) for i in range(4)]
        error = by_hand.get_monitor("valid_error").monitor_epoch()
        expected = {"O/loss": np.mean(losses), "O/lr": 0.25, "valid_error": error}
        assert entry == pytest.approx({**expected, "epoch": epoch + 1, "iteration": 4 * epoch + 4})
    assert as_bytes(nnp.Nnp(out / "results.nnp")) == as_bytes(by_hand)
    assert (out / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert "valid_error" in capsys.readouterr().out


@pytest.mark.parametrize(("interval", "later"), [(0, [10, 13]), (4, [8, 12, 13])])
def test_monitors_run_early_at_intervals_and_last(tmp_path, no_plots, capsys, interval, later):
    settings = config(13, 1, f"monitor_interval: {interval}")
    path = recipes.write(tmp_path, settings, optimizer(), monitor("epoch"))
    nnp.Nnp(path).get_trainer(tmp_path, quiet=True).run()
    epochs = [entry["epoch"] for entry in logged(tmp_path) if "monitor/epoch" in entry]
    assert epochs == [1, 2, 3, 4, 5, *later]
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("name", ["valid_error", "my validation"])
@pytest.mark.parametrize("save_best", [True, False])
def test_save_best_keeps_the_epoch_of_the_lowest_error(tmp_path, no_plots, save_best, name):
    x, t = recipes.rows()
    y = np.tanh(x @ (w := recipes.weights())["one/W"] + w["one/b"]) @ w["two/W"] + w["two/b"]
    recipes.write_csv(tmp_path / "valid.csv", x=x, y=0.3 * y + 0.7 * t)  # which training passes by
    parts = dataset("Validation", "valid.csv"), monitor(name, ["Validation"]), monitor("train")
    slow = optimizer(solver='type: "Sgd" sgd_param { lr: 0.05 }')
    path = recipes.write(tmp_path, config(5, 2, f"save_best: {save_best}"), slow, *parts)
    for epochs in 4, 5:  # the best so far has to outlast a stop
        nnp.Nnp(path).get_trainer(tmp_path / "out", max_epoch=epochs, resume=True).run()
    errors = [entry[name] for entry in logged(tmp_path / "out")]
    assert 0 < np.argmin(errors) < 4
    kept = nnp.Nnp(tmp_path / "out" / "results.nnp").get_monitor(name).monitor_epoch()
    assert kept == (min(errors) if save_best else errors[-1])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("how", "stop", "seed"),
    [("interrupted", 5, -1), ("interrupted", 8, 7), ("crashed", 14, -1), ("crashed", 5, 7)],
)
def test_a_resumed_run_has_the_bits_of_an_unbroken_one(tmp_path, no_plots, seed, stop, how):
    path = recipes.write(tmp_path, config(5, more="save_best: true"), *RESTLESS, dropout=seed)

    def fail(trainer):
        if trainer.updater.iteration == stop:
            signal.raise_signal(signal.SIGINT) if how == "interrupted" else 1 / 0

    def run(out, seed, extension=lambda trainer: None):
        np.random.seed(seed)
        trainer = (archive := nnp.Nnp(path)).get_trainer(out, resume=True, quiet=True)
        trainer.extend(extension, "extension")
        trainer.run()
        return as_bytes(archive), logged(out), as_bytes(nnp.Nnp(out / "results.nnp"))

    with pytest.raises((KeyboardInterrupt, ZeroDivisionError)):
        run(tmp_path / "parts", 0, fail)
    assert run(tmp_path / "parts", 1) == run(tmp_path / "whole", 0) != run(tmp_path / "other", 1)


def test_a_snapshot_of_other_data_is_refused_and_changes_nothing(tmp_path, no_plots):
    path = recipes.write(tmp_path, config(1), *RESTLESS)
    nnp.Nnp(path).get_trainer(tmp_path, quiet=True).run()
    x, y = recipes.rows(12)
    (archive := nnp.Nnp(path)).set_dataset("Training", recipes.write_csv(tmp_path / "b", x=x, y=y))
    with pytest.raises(ValueError, match=r"had 10 rows, and .* has 12"):
        serializers.load_npz(tmp_path / "snapshot.npz", archive.get_trainer(tmp_path))
    assert as_bytes(archive) == as_bytes(nnp.Nnp(path))


def test_a_second_trainer_starts_its_solvers_and_batches_afresh(tmp_path, no_plots):
    archive = nnp.Nnp(recipes.write(tmp_path, config(1), optimizer(solver=ADAM)))
    results = []
    for _ in range(2):
        archive.add(recipes.parameter_bytes(recipes.weights())).get_trainer(tmp_path).run()
        results.append(as_bytes(archive))
    assert results[0] == results[1]


def test_with_no_config_it_asks_for_the_epochs_and_counts_the_batches(tmp_path, no_plots):
    archive = nnp.Nnp(recipes.write(tmp_path, optimizer()))
    with pytest.raises(nnp.NnpError, match="max_epoch is 0"):
        archive.get_trainer(tmp_path)
    archive.get_trainer(tmp_path, max_epoch=2).run()
    assert [entry["iteration"] for entry in logged(tmp_path)] == [2, 4]


def test_a_loss_that_is_not_a_number_stops_it_and_the_last_results_stay(tmp_path, no_plots):
    path = recipes.write(tmp_path, config(3, 2), optimizer())
    x, y = recipes.rows()
    x[9] = np.nan
    recipes.write_csv(tmp_path / "train.csv", x=x, y=y)
    with pytest.raises(nnp.NnpError, match="loss is nan in iteration 3"):
        nnp.Nnp(path).get_trainer(tmp_path).run()
    assert all(np.isfinite(w).all() for w in values(nnp.Nnp(tmp_path / "results.nnp")).values())
