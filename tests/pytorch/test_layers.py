"""Layers, losses, weights, schedules and loaders give what PyTorch's do."""

import importlib
import types

import numpy as np
import pytest

import chainerlite as C
from chainerlite import functions as F, links as L, serializers, training
from chainerlite.training import extensions as E

pytestmark = pytest.mark.torch
RANDOM = np.random.default_rng(0)
HEADS = (2, 3, 4, 5), (2, 3, 6, 5), (2, 3, 6, 2)
SEEN = (RANDOM.random((2, 1, 4, 6)) < 0.6) & (np.arange(4)[:, None] != 2)
LABELS = np.array([[0, 3], [-1, 2], [1, 1]])
SOFT, WEIGHTS = RANDOM.dirichlet(np.ones(4), 3), np.array([0.5, 2, 1, 3])
ATTEND = "scaled_dot_product_attention"


def same_call(name, shapes, *more, **options):
    def theirs(torch, *xs):
        return getattr(torch.nn.functional, name)(*xs, *map(torch.tensor, more), **options)

    return shapes, lambda *xs: getattr(F, name)(*xs, *more, **options), theirs


def smoothed(shape, t, reduce="mean", weight=None):
    def ours(x):
        return F.softmax_cross_entropy(
            x, t, class_weight=weight, reduce=reduce, label_smoothing=0.2
        )

    def theirs(torch, x):
        given, mode = (
            weight if weight is None else torch.tensor(weight),
            reduce.replace("no", "none"),
        )
        options = {"ignore_index": -1} if t.dtype.kind == "i" else {}
        return torch.nn.CrossEntropyLoss(given, reduction=mode, label_smoothing=0.2, **options)(
            x, torch.tensor(t)
        )

    return [shape], ours, theirs


CALLS = {
    "gelu": same_call("gelu", [(9, 9)]),
    "gelu by tanh": same_call("gelu", [(9, 9)], approximate="tanh"),
    "silu": same_call("silu", [(9, 9)]),
    "attention": same_call(ATTEND, HEADS, scale=0.3),
    "causal": same_call(ATTEND, HEADS, is_causal=True),
    "boolean mask": same_call(ATTEND, HEADS, SEEN),
    "float mask": same_call(ATTEND, [*HEADS, (3, 4, 6)]),
    "layer normalization": (
        [(2, 3, 4, 5), (5,), (5,)],
        F.layer_normalization,
        lambda torch, x, *weights: torch.nn.functional.layer_norm(x, (5,), *weights),
    ),
    "rms normalization": (
        [(2, 3, 5), (5,)],
        F.rms_normalization,
        lambda torch, x, gamma: torch.nn.functional.rms_norm(x, (5,), gamma, 1e-6),
    ),
    "smoothed labels": smoothed((3, 4, 2), LABELS),
    "smoothed and weighted": smoothed((3, 4, 2), LABELS, "no", WEIGHTS),
    "smoothed probabilities": smoothed((3, 4), SOFT),
}


@pytest.mark.parametrize(("shapes", "ours", "theirs"), CALLS.values(), ids=CALLS)
def test_values_and_gradients(torch, shapes, ours, theirs):
    random = np.random.default_rng(0)
    arrays = [random.normal(0, 2, shape) for shape in shapes]
    xs, tensors = (
        list(map(C.Variable, arrays)),
        [torch.tensor(x, requires_grad=True) for x in arrays],
    )
    y, expected = ours(*xs), theirs(torch, *tensors)
    y.grad = random.normal(size=y.shape)
    expected.backward(torch.tensor(y.grad))
    y.backward()
    np.testing.assert_allclose(y.array, expected.detach(), atol=1e-12)
    for x, tensor in zip(xs, tensors, strict=True):
        np.testing.assert_allclose(x.grad, tensor.grad, atol=1e-11)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("bias", [True, False])
def test_attention_takes_pytorchs_weights(torch, dtype, bias):
    theirs = torch.nn.MultiheadAttention(8, 2, bias=bias, batch_first=True)
    for param in theirs.parameters():
        torch.nn.init.normal_(param, std=0.5)
    state = theirs.to(getattr(torch, dtype)).state_dict()
    importlib.import_module("safetensors.torch").save_file(state, "a.safetensors")
    ours, theirs = L.MultiHeadAttention(8, 2, nobias=not bias), theirs.float()
    serializers.load_safetensors("a.safetensors", ours, names=serializers.pytorch_names)
    q, k, v = torch.randn(2, 3, 8), torch.randn(2, 5, 8), torch.randn(2, 5, 8)
    real, seen = torch.arange(5) < torch.tensor([[5], [2]]), torch.ones(3, 5).tril().bool()
    y = ours(q.numpy(), k.numpy(), v.numpy(), key_mask=real.numpy(), attn_mask=seen.numpy())
    expected = theirs(q, k, v, key_padding_mask=~real, attn_mask=~seen)[0]
    np.testing.assert_allclose(y.array, expected.detach(), atol=1e-4)
    np.testing.assert_allclose(ours(q.numpy()).array, theirs(q, q, q)[0].detach(), atol=1e-4)


def test_pytorch_loads_what_is_saved_with_its_names(torch):
    ours = C.Sequential(L.Convolution2D(2, 3, 3), L.BatchNormalization(3, eps=1e-5))
    ours(x := RANDOM.normal(size=(4, 2, 5, 5)).astype("f"))
    serializers.save_safetensors("a.safetensors", ours, names=serializers.pytorch_names)
    theirs = torch.nn.Sequential(torch.nn.Conv2d(2, 3, 3), torch.nn.BatchNorm2d(3)).eval()
    theirs.load_state_dict(importlib.import_module("safetensors.torch").load_file("a.safetensors"))
    with C.using_config("train", False):
        np.testing.assert_allclose(ours(x).array, theirs(torch.tensor(x)).detach(), atol=1e-5)


def test_a_tensor_shares_a_variables_memory(torch):
    torch.from_dlpack(x := C.Variable(np.zeros(2, "f"))).add_(1)
    assert x.array.tolist() == [1, 1]


@pytest.mark.parametrize("mode", ["min", "max"])
def test_schedules(torch, mode):
    rules = [torch.optim.SGD([torch.zeros(1)], 1.0) for _ in range(2)]
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(rules[0], 60, 0.1)
    plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(rules[1], mode, 0.5, 2, 0.05, min_lr=0.01)
    ours = C.optimizers.MomentumSGD(1.0, 1.0)
    shifts = (
        E.CosineShift("lr", 60, target=0.1, optimizer=ours),
        E.PlateauShift("momentum", "x", 0.5, 2, mode, 0.05, target=0.01, optimizer=ours),
    )
    trainer = types.SimpleNamespace(updater=None)
    for shift in shifts:
        shift.initialize(trainer)
    for value in np.exp(np.random.default_rng(1).normal(0, 0.2, 60).cumsum()):
        trainer.observation = {"x": value}
        for step in *[rule.step for rule in rules], cosine.step:
            step()
        plateau.step(value)
        for shift in shifts:
            shift(trainer)
        assert [ours.lr, ours.momentum] == pytest.approx([r.param_groups[0]["lr"] for r in rules])
    assert ours.momentum < 0.5


class Noisy:
    def __len__(self):
        return 22

    def __getitem__(self, i):
        return importlib.import_module("torch").rand(3) + float(np.random.rand() + i % 3), i % 3


@pytest.mark.parametrize("has_generator", [False, True])
@pytest.mark.parametrize("stop", [2, 6, 9])
def test_a_run_on_a_data_loader_resumes_bit_for_bit(torch, has_generator, stop):
    def run(length, out, seed):
        np.random.seed(seed)
        generator = torch.Generator().manual_seed(torch.manual_seed(seed).initial_seed())
        loader = torch.utils.data.DataLoader(
            Noisy(), 4, True, generator=generator if has_generator else None
        )
        model = L.Classifier(C.Sequential(F.dropout, L.Linear(3, 3)))
        updater = training.StandardUpdater(loader, C.optimizers.SGD().setup(model))
        trainer = training.Trainer(updater, (length, "iteration"), out)
        trainer.extend(E.Evaluator(torch.utils.data.DataLoader(Noisy(), 5), model))
        trainer.extend(log := E.LogReport())
        trainer.extend(E.snapshot(autoload=True), trigger=(1, "iteration"))
        trainer.run()
        return model.predictor[1].W.array.tolist(), [e["validation/main/loss"] for e in log.log]

    run(stop, "broken", 0)
    assert run(18, "broken", 1) == (whole := run(18, "whole", 0))
    assert len(whole[1]) == 3


def test_an_evaluator_weighs_the_batches_of_a_data_loader(torch):
    x, t = torch.randn(11, 3), torch.arange(11) % 3
    model = L.Classifier(L.Linear(3, 3))
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x, t), 5)
    plain = E.Evaluator(loader, model, eval_func=lambda x, t: C.report({"x": float(x.mean())}))
    assert plain()["x"] == pytest.approx(x.mean().item(), abs=1e-6)
    assert E.Evaluator(loader, model)()["main/loss"] == pytest.approx(
        model(x.numpy(), t.numpy()).item()
    )
