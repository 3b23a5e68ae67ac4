"""Loops, metrics and the data helpers with the real PyTorch."""

import contextlib
import os

import numpy as np
import pytest

import chainerlite as C
from chainerlite import dataset, metrics, training
from chainerlite.training import extensions as E
from tests.training.loops import Killed, X, numbers

# PyTorch warns of a schedule that steps first, as it may in a process that has resumed.
pytestmark = [pytest.mark.torch, pytest.mark.filterwarnings("ignore:Detected call of")]


def fit(torch, out, kill_at=None, has_generator=False, dtype="float32", rate=0.05, width=8):
    torch.manual_seed(0)
    nn, dtype = torch.nn, getattr(torch, dtype)
    layers = nn.Linear(4, width), nn.BatchNorm1d(width), nn.Dropout(), nn.Linear(width, 4)
    optimizer = torch.optim.Adam((model := nn.Sequential(*layers).to(dtype)).parameters(), rate)
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, [1, 2])
    examples = torch.utils.data.TensorDataset(torch.tensor(X).to(dtype), torch.tensor(X.argmax(1)))
    generator = torch.Generator().manual_seed(1) if has_generator else None
    loader = torch.utils.data.DataLoader(examples, 8, shuffle=True, generator=generator)
    loop = training.Loop(
        model, optimizer, (3, "epoch"), out, [E.LogReport()], state={"lr": schedule}
    )
    loop.extend(E.snapshot(autoload=True), trigger=(1, "iteration"))
    loop.extend(E.ParameterHistograms(model, None))
    loop.extend(E.snapshot_object(model, "last.npz"))
    with contextlib.suppress(Killed), loop:
        for _ in loop:
            model.train()
            for x, t in loop.batches(loader):
                if loop.updater.iteration == kill_at:
                    raise Killed
                (loss := nn.functional.cross_entropy(y := model(x), t)).backward()
                if loop.updater.iteration % 2:
                    optimizer.step()
                    optimizer.zero_grad()
                C.report({"loss": loss, "classes": metrics.Classification(y, t)}, model)
            schedule.step()
            model.eval()
            for x, t in loop.validation(loader):
                C.report({"loss": nn.functional.cross_entropy(model(x), t)})
    return model, examples


@pytest.mark.parametrize("options", [{}, {"has_generator": True}, {"dtype": "bfloat16"}])
def test_a_loop_that_is_killed_again_and_again_ends_as_an_unbroken_one(torch, options):
    whole, _ = fit(torch, "whole", **options)
    for kill_at in *range(9), None:
        model, _ = fit(torch, "parts", kill_at, **options)
    assert numbers("parts") == numbers("whole")
    assert all(map(torch.equal, model.state_dict().values(), whole.state_dict().values()))


def test_the_validation_loss_is_that_of_all_the_examples(torch):
    fit(torch, "out")
    model, examples = fit(torch, "other", rate=0.5)
    C.serializers.load_npz("out/last.npz", model)
    loss = torch.nn.functional.cross_entropy(model(examples.tensors[0]), examples.tensors[1])
    assert training.load_log("out")[-1]["validation/loss"] == pytest.approx(loss.item())


def test_autoload_refuses_weights_that_diverged_or_do_not_fit(torch):
    fit(torch, "out", rate=np.inf)
    os.remove("out/snapshot_iter_1")  # from before the first step
    with pytest.raises(ValueError, match="not finite"):
        fit(torch, "out")
    fit(torch, "other")
    before = os.listdir("other")
    with pytest.raises(RuntimeError, match="size mismatch"):
        fit(torch, "other", width=9)
    assert os.listdir("other") == before


def test_extensions_read_a_module_and_its_optimizer_or_say_what_to_use(torch):
    optimizer = torch.optim.SGD((model := torch.nn.Linear(1, 1)).parameters(), 0.25)
    extensions = [E.observe_lr(), log := E.LogReport(), E.FailOnNonNumber()]
    loop = training.Loop(model, optimizer, (3, "epoch"), "out", extensions)
    with pytest.raises(RuntimeError, match=r"bias of the model 'main' .* iteration 2"), loop:
        for epoch in loop:
            model.bias.data[:] = np.nan if epoch else 0
    assert log.log[0]["lr"] == 0.25
    with pytest.raises(TypeError, match="own schedulers"):
        E.ExponentialShift("lr", 0.5).initialize(loop)
    with pytest.raises(TypeError, match=r"loop\.validation"):
        E.Evaluator([], model)
    with pytest.raises(TypeError, match="ParameterHistograms"):
        E.ParameterStatistics(model)


def test_states_go_through_torch_load_as_it_is_by_default(torch):
    y, t = torch.tensor(X, requires_grad=True), torch.tensor(X.argmin(1))
    things = [metrics.Classification(y, t), metrics.Ranking(y, t), metrics.Regression(y[:, 0], t)]
    things += [metrics.Quantiles(y.bfloat16()), C.Summary() << y.sum()]
    things.append(C.DictSummary() << {"loss": y.sum(), "classes": things[0]})
    torch.save([each.state_dict() for each in things], "states.pt")
    for thing, state in zip(things, torch.load("states.pt"), strict=True):
        (twin := type(thing)()).load_state_dict(state)
        assert repr(twin) == repr(thing)


def test_the_data_helpers_take_tensors_and_devices(torch):
    batch = {"x": [torch.ones(2, 3, requires_grad=True), "name"], "t": torch.arange(2)}
    for device in "meta", torch.device("meta"):
        moved = next(C.iterators.ForeverDataIterator([batch], device))
        assert (moved["x"][0].device.type, moved["x"][1]) == ("meta", "name")
    assert dataset.send_to_device([batch["t"], X], torch.device("cpu"))[1] is X
    joined = dataset.concatenate([(batch["x"][0], {"t": batch["t"]})] * 2)
    assert (joined[0].requires_grad, joined[1]["t"].tolist()) == (True, [0, 1, 0, 1])
    with pytest.raises(TypeError, match="got Tensor and ndarray"):
        dataset.concatenate([batch["t"], np.arange(2)])
