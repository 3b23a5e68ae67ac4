"""Meters keep exact numbers and nothing else, and print them in a fixed form."""

import copy
import decimal
import fractions
import gc
import pickle
import weakref

import numpy as np
import pytest
from hypothesis import given, strategies as st

from chainerlite import DictSummary, Reporter, Summary, Variable, using_config
from chainerlite.meters import AverageMeter, AverageMeterDict, Meter, ProgressMeter


class Tensor:
    """Behaves as a scalar of PyTorch's does."""

    ndim = 0

    def __init__(self, storage, graph=None):
        self.storage, self.graph = storage, graph

    def item(self):
        return self.storage[0]

    def detach(self):
        return Tensor(self.storage)

    def clone(self):
        return Tensor(list(self.storage), self.graph)


class Graph:
    pass


def fields(meter):
    return meter.val, meter.avg, meter.sum, meter.count


def test_the_fields_are_zero_at_first_and_after_a_reset():
    meter = AverageMeter("Loss")
    assert fields(meter) == (0, 0, 0, 0)
    meter.update(1, 3)
    meter.update(3)
    assert fields(meter) == (3, 1.5, 6, 4)
    assert type(meter.count) is int
    meter.reset()
    assert fields(meter) == (0, 0, 0, 0)


def test_a_value_for_no_examples_is_shown_but_not_averaged():
    meter = AverageMeter("Loss")
    meter.update(5, n=0)
    assert fields(meter) == (5, 0, 0, 0)
    meter.update(2, n=0.5)
    meter.update(np.inf, n=0)
    assert fields(meter) == (np.inf, 2, 1, 0.5)


@given(st.lists(st.tuples(st.floats(1e-3, 1e9), st.integers(1, 500)), min_size=1))
def test_the_average_is_numpys(updates):
    meter = AverageMeter("x")
    for val, n in updates:
        meter.update(val, n)
    values, counts = zip(*updates, strict=True)
    expected = values[-1], np.average(values, weights=counts), np.dot(values, counts), sum(counts)
    assert fields(meter) == pytest.approx(expected, rel=1e-13)
    assert fields(pickle.loads(pickle.dumps(meter))) == fields(meter)


def test_a_copy_keeps_the_numbers_that_it_was_made_with():
    meter = AverageMeter("x")
    meter.update(1, 2)
    best = copy.copy(meter)
    meter.update(4)
    assert (fields(best), fields(meter)) == ((1, 1, 2, 2), (4, 2, 6, 3))


def test_half_precision_values_are_not_summed_in_half_precision():
    meter = AverageMeter("x")
    for _ in range(5000):
        meter.update(np.float16(1), np.int8(100))
    assert fields(meter) == (1, 1, 500000, 500000)


def test_the_text_of_a_meter():
    loss = AverageMeter("Loss", ":.2f")
    loss.update(1, 3)
    loss.update(3)
    assert str(loss) == "Loss 3.00 (1.50)"
    assert str(AverageMeter("{name} %s")) == "{name} %s 0.000000 (0.000000)"
    assert str(AverageMeter("x", ":.3")) == "x 0.0 (0.0)"
    with pytest.raises(TypeError, match="name"):
        AverageMeter()


def test_a_plain_meter_has_only_the_latest_value():
    rate = Meter("lr", ":.1e")
    rate.update(0.1)
    rate.update(0.01)
    assert (rate.val, str(rate), hasattr(rate, "avg")) == (0.01, "lr 1.0e-02", False)
    rate.reset()
    assert rate.val == 0


@pytest.mark.parametrize("seven", [7, np.int32(7), Variable(np.array(7)), Tensor([7])])
def test_an_integer_stays_one(seven):
    step = Meter("step", ":03d")
    step.update(seven)
    assert str(step) == "step 007"


@pytest.mark.parametrize("fmt", [".2f", "%.2f", ":q", ":d", None])
def test_a_format_that_cannot_work_is_refused_at_once(fmt):
    with pytest.raises(ValueError, match=r"AverageMeter 'Loss': fmt must be .* ':\.2f'"):
        AverageMeter("Loss", fmt)


@pytest.mark.parametrize(
    "half",
    [
        np.array(0.5, np.float16),
        Variable(np.array(0.5)),
        Tensor([0.5]),
        decimal.Decimal("0.5"),
        fractions.Fraction(1, 2),
        type("OnlyFloat", (), {"__float__": lambda self: 0.5})(),
    ],
)
def test_whatever_behaves_as_a_scalar_is_a_value_or_a_weight(half):
    meter, summary = AverageMeter("x"), Summary()
    meter.update(half, half)
    summary.add(half, half)
    assert fields(meter) == (0.5, 0.5, 0.25, 0.5)
    assert {type(field) for field in fields(meter)} == {float}
    assert (summary.sum, (DictSummary() << {"x": half}).compute_mean()) == (0.25, {"x": 0.5})


@pytest.mark.parametrize(
    ("val", "n", "error", "message"),
    [
        ("1.5", 1, TypeError, "needs a real scalar, got str"),
        (np.ones(2), 1, TypeError, r"got ndarray of shape \(2,\)"),
        (None, 1, TypeError, "got NoneType"),
        (1j, 1, TypeError, "got complex"),
        (1.0, -1, ValueError, "bad n.*got -1"),
    ],
)
def test_a_bad_update_names_the_meter_and_changes_nothing(val, n, error, message):
    meter = AverageMeter("Loss")
    meter.update(2)
    with pytest.raises(error, match=f"'Loss'.*{message}"):
        meter.update(val, n)
    assert fields(meter) == (2, 2, 2, 1)


@pytest.mark.parametrize("kind", [Meter, AverageMeter])
def test_no_graph_is_kept_and_a_later_change_is_not_seen(kind):
    ours, theirs = Variable(np.array(2.0)) * 2, Tensor([4.0], Graph())
    graphs = weakref.ref(ours.creator), weakref.ref(theirs.graph)
    first, second, summary = kind("a"), kind("b"), Summary() << ours << theirs
    first.update(ours)
    second.update(theirs)
    ours.array[...] = theirs.storage[0] = 9
    del ours, theirs
    gc.collect()
    assert [graph() for graph in graphs] == [None, None]
    assert (first.val, second.val, summary.compute_mean()) == (4, 4, 4)


def test_a_reported_tensor_of_another_library_is_copied_without_its_graph():
    reporter, loss = Reporter(), Tensor([4.0], Graph())
    reporter.report({"loss": loss, "pair": (loss, 2)})
    with using_config("keep_graph_on_report", True):
        reporter.report({"kept": loss})
    loss.storage[0] = 9.0
    seen = reporter.observation
    assert [(x.item(), x.graph) for x in (seen["loss"], seen["pair"][0])] == [(4, None)] * 2
    assert seen["kept"] is loss


def test_a_dictionary_of_meters():
    meters = AverageMeterDict(iter(["a", "b"]), ":.1f")
    meters.update({"a": 1, "b": 2}, n=3)
    meters.update({"a": 5})
    assert meters.average() == {"a": 2, "b": 2}
    assert (str(meters["a"]), meters["b"].count) == ("a 5.0 (2.0)", 3)
    meters.reset()
    assert meters.average() == {"a": 0, "b": 0}
    with pytest.raises(TypeError, match="a list of names, got 'loss'"):
        AverageMeterDict("loss")


def test_a_bad_entry_updates_none_of_the_meters():
    meters = AverageMeterDict(["a", "b"])
    with pytest.raises(KeyError, match=r"\['a', 'b'\], got 'c'"):
        meters.update({"a": 1, "c": 1})
    with pytest.raises(TypeError, match="'b'"):
        meters.update({"a": 1, "b": "high"})
    assert fields(meters["a"]) == (0, 0, 0, 0)


def test_progress_is_one_line(capsys):
    loss, group = AverageMeter("Loss", ":.2f"), AverageMeterDict("a b".split(), ":.0f")
    progress = ProgressMeter(100, [loss], prefix="Epoch: [0]")
    loss.update(1, 3)
    loss.update(3)
    assert progress.display(7) is None
    ProgressMeter(9, []).display(3)
    ProgressMeter(9, [group], "{}").display(3)
    ProgressMeter(9, group).display(3)
    assert capsys.readouterr().out.splitlines() == [
        "Epoch: [0][  7/100]\tLoss 3.00 (1.50)",
        "[3/9]",
        "{}[3/9]\ta 0 (0)\tb 0 (0)",
        "[3/9]\ta 0 (0)\tb 0 (0)",
    ]
