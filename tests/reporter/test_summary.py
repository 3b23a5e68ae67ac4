"""Summary and DictSummary, on the inputs that break naive running sums."""

import copy
import decimal
import fractions
import math
import pickle
import sys

import numpy as np
import pytest
from hypothesis import given, strategies as st

from chainerlite import DictSummary, Summary, Variable, serializers
from tests.reporter.summaries import reloaded, summary_of, two_pass

NAN, INF = math.nan, math.inf


@st.composite
def streams(draw):
    """Returns values of some dtype and offset, and their weights."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    size = draw(st.one_of(st.integers(1, 20), st.integers(1000, 3500)))
    dtype = np.dtype(draw(st.sampled_from("? u1 i2 i8 f2 f4 f8 f8 f8".split())))
    offset = draw(st.floats(-1e9, 1e9)) if dtype.itemsize > 2 else draw(st.floats(0, 100))
    spread = draw(st.sampled_from([0, 1e-5, 1e-2, 1, 100]))
    values = (offset + spread * rng.random(size)).astype(dtype)
    choices = draw(st.sampled_from([[1], [0, 1, 2], [0.1, 1e-9, 1e6], [1, 1, 0.5]]))
    weights = [1, *(choices[i] for i in rng.integers(len(choices), size=size - 1))]
    return list(values), weights


@given(streams(), st.data())
def test_any_stream_split_and_merged_in_any_order_matches_two_passes(stream, data):
    values, weights = stream
    cuts = sorted(data.draw(st.lists(st.integers(0, len(values)), max_size=6)))
    edges = zip([0, *cuts], [*cuts, len(values)], strict=True)
    parts = [summary_of(values[start:stop], weights[start:stop]) for start, stop in edges]
    while len(parts) > 1:
        a, b, *parts = data.draw(st.permutations(parts))
        parts.append(a + b)
    (summary,) = parts
    counted = [float(value) for value, weight in zip(values, weights, strict=True) if weight]
    (mean, std), (true_mean, true_std) = summary.make_statistics(), two_pass(values, weights)
    assert mean == pytest.approx(true_mean, rel=1e-14, abs=1e-14 * true_std)
    assert std == pytest.approx(true_std, rel=1e-10, abs=1e-20)
    assert (summary.count, summary.min, summary.max) == (len(values), min(counted), max(counted))
    assert summary.weight == pytest.approx(sum(weights))
    assert summary.sum == pytest.approx(true_mean * sum(weights), rel=1e-12, abs=1e-9)


@given(st.floats(allow_nan=False, allow_infinity=False), st.integers(1, 2500), st.floats(1e-3, 9))
def test_a_constant_stream_has_exactly_its_value_and_no_spread(value, size, weight):
    plain, weighted = summary_of([value] * size), summary_of([value] * size, [weight] * size)
    for summary in plain, weighted, plain + weighted:
        assert summary.make_statistics() == (value, 0)


@given(streams(), st.integers(0, 3500))
def test_reading_saving_and_merging_change_no_bit(stream, stop):
    values, weights = stream
    disturbed = summary_of(values[:stop], weights)
    repr(disturbed), disturbed + disturbed, disturbed.min
    copies = [copy.copy(disturbed), pickle.loads(pickle.dumps(disturbed))]
    for summary in [*copies, reloaded(disturbed, Summary() << 9), disturbed]:
        for value, weight in zip(values[stop:], weights[stop:], strict=True):
            summary.add(value, weight)
        assert summary.make_statistics() == summary_of(values, weights).make_statistics()


@pytest.mark.parametrize(
    ("values", "mean", "std"),
    [
        ([0.1] * 3, 0.1, 0),
        ([1e7 + 0.2, *[1e7 + 0.1, 1e7 + 0.3] * 500], 10000000.2, 0.09995004),
        ([np.float32(0.1)] * 10**6, 0.10000000149011612, 0),
        ([np.float16(1)] * 5000, 1, 0),
        ([np.float16(4e4)] * 2, 40000, 0),
        ([np.uint8(200), np.uint8(100)], 150, 50),
        ([np.int64(2**62)] * 2, 2**62, 0),
        ([1e200] * 2, 1e200, 0),
        ([1.5e308, -1.5e308], 0, 1.5e308),
        ([1e-200, 3e-200], 2e-200, 1e-200),
        ([True, False], 0.5, 0.5),
        ([1, NAN, 3], NAN, NAN),
        ([1, INF, 3], INF, NAN),
        ([1, -INF, 3], -INF, NAN),
        ([INF, -INF], NAN, NAN),
    ],
    ids=lambda value: repr(value[:2]) if isinstance(value, list) else "",
)
def test_hard_streams(values, mean, std):
    for summary in summary_of(values), summary_of(values[:1]) + summary_of(values[1:]):
        assert summary.compute_mean() == pytest.approx(mean, rel=1e-15, abs=0, nan_ok=True)
        assert summary.make_statistics()[1] == pytest.approx(std, rel=1e-7, abs=0, nan_ok=True)


def test_float32_values_with_a_large_mean():
    values = np.random.normal(1e4, 1e-2, 1000).astype(np.float32)
    assert summary_of(values).make_statistics() == pytest.approx(two_pass(values), rel=1e-12)


@pytest.mark.slow
def test_memory_stays_constant_over_ten_million_values():
    summary, values = Summary(), np.random.rand(10_000).tolist()
    blocks = []
    for _ in range(1000):
        for value in values:
            summary.add(value)
        summary.add(0.5, 2)
        blocks.append(sys.getallocatedblocks())
    assert summary.count == 10_001_000
    assert max(blocks) - blocks[0] < 5000
    assert len(pickle.dumps(summary)) < 30_000


def test_non_finite_values_are_skipped_on_request():
    summary = summary_of([1, NAN, INF, 3], skip_nonfinite=True)
    assert (summary.make_statistics(), summary.count, summary.max) == ((2, 1), 2, 3)
    assert (DictSummary(skip_nonfinite=True) << {"a": NAN, "b": 1}).compute_mean() == {"b": 1}


def test_nan_shows_in_the_range_whichever_side_it_is_on():
    for summary in (Summary() << NAN) + (Summary() << 1), (Summary() << 1) + (Summary() << NAN):
        assert np.isnan([summary.min, summary.max, summary.sum]).all()


def test_no_weight_means_no_mean():
    empty = Summary()
    assert (empty.count, empty.weight, empty.sum, empty.min, empty.max) == (0, 0, 0, None, None)
    with pytest.raises(ZeroDivisionError, match="holds no values"):
        empty.compute_mean()
    with pytest.raises(ZeroDivisionError, match="weight 0"):
        summary_of([1], [0]).make_statistics()
    assert (DictSummary() << {"a": (1, 0), "b": 2}).make_statistics() == {"b": 2, "b.std": 0}


def test_a_value_of_weight_zero_has_no_effect():
    summary = summary_of([1, NAN], [1, 0])
    assert (summary.make_statistics(), summary.sum, summary.max) == ((1, 0), 1, 1)


@pytest.mark.parametrize("weight", [-1, NAN, INF, "2", np.ones(2)])
def test_a_bad_weight_is_refused_and_leaves_no_trace(weight):
    summary, table = Summary(), DictSummary()
    with pytest.raises(ValueError, match="needs a finite weight"):
        summary.add(1, weight)
    with pytest.raises(ValueError, match="'loss'"):
        table.add({"loss": (1, weight)})
    assert summary.count == len(table) == 0


def test_whatever_behaves_as_a_real_scalar_is_taken():
    values = [np.array(2), Variable(np.array(2.0)), fractions.Fraction(2), decimal.Decimal(2)]
    assert summary_of([*values, np.longdouble(2)], [*values, 2]).sum == 20


@pytest.mark.parametrize("value", ["1", np.str_("1"), b"1", None, [1], np.ones(1), 1j, Variable()])
def test_anything_else_is_refused_by_a_summary_and_skipped_by_a_dict_summary(value):
    with pytest.raises(TypeError, match="needs a real scalar"):
        Summary().add(value)
    assert (DictSummary() << {"a": 1, "s": value, "b": 2}).compute_mean() == {"a": 1, "b": 2}


def test_a_value_is_read_when_it_is_added():
    value = np.array(1.0)
    summary = Summary() << value
    value += 5
    assert summary.compute_mean() == 1


def test_fractional_weights_survive_saving():
    summary = reloaded(summary_of([1, 4], [0.5, 1]), Summary())
    assert (summary.compute_mean(), summary.weight, summary.min) == (3, 1.5, 1)


def test_chainers_entries_load_and_what_they_lack_stays_unknown():
    summary = reloaded({"_x": 4.5, "_x2": 16.5, "_n": 1.5}, Summary())
    assert summary.make_statistics() == pytest.approx((3, math.sqrt(2)))
    summary = reloaded(summary << 3, Summary()) + (Summary() << 3)
    assert (summary.count, summary.min, summary.max) == (None, None, None)
    assert (summary.compute_mean(), summary.weight, summary.sum) == (3, 3.5, 10.5)


def test_chainers_entries_are_written():
    serializers.save_npz("summary", summary_of([1, 3], [1, 2]))
    with np.load("summary") as saved:
        assert (saved["_x"], saved["_x2"], saved["_n"]) == pytest.approx((7, 19, 3))
        assert saved["_n"].dtype.kind == "i"


def test_a_key_that_is_anothers_std_is_refused():
    table = DictSummary() << {"a.std": 1, "a": 2}
    assert table.compute_mean() == {"a.std": 1, "a": 2}
    with pytest.raises(ValueError, match=r"'a' would overwrite the key 'a\.std'"):
        table.make_statistics()


def test_a_dict_summary_is_a_mapping_that_merges_and_copies():
    left, right = DictSummary() << {"a": 1.0} << {"a": 3.0}, DictSummary() << {"a": (5, 2), "b": 0}
    merged = left + right
    assert (list(merged), merged["a"].count, merged["a"].compute_mean()) == (["a", "b"], 3, 3.5)
    for twin in merged, copy.copy(right), pickle.loads(pickle.dumps(right)):
        assert (twin << {"b": 9})["b"].max == 9
    assert (left["a"].count, right["b"].count) == (2, 1)
    assert reloaded(right, left).compute_mean() == {"a": 5, "b": 0}
    with pytest.raises(KeyError):
        left["missing"]


def test_a_dict_summary_folds_where_a_summary_does():
    values, table = (np.random.rand(3000) + 1e6).tolist(), DictSummary()
    for value in values:
        table.add({"a": value})
    assert pickle.dumps(table["a"]) == pickle.dumps(summary_of(values))


def test_repr():
    assert repr(Summary()) == "Summary(count=0)"
    assert repr(DictSummary() << {"a": (1, 3)} << {"a": 5}) == (
        "DictSummary({'a': Summary(count=2, weight=4, mean=2, std=1.73205, min=1, max=5)})"
    )


def test_a_masked_value_is_not_a_zero():
    assert math.isnan((Summary() << 2 << np.ma.masked).compute_mean())


@pytest.mark.parametrize(
    "derive",
    [
        lambda summary: reloaded(summary, DictSummary(skip_nonfinite=True)),
        lambda summary: pickle.loads(pickle.dumps(summary)),
        lambda summary: summary + DictSummary(),
        lambda summary: DictSummary(skip_nonfinite=True) + summary,
    ],
)
def test_non_finite_values_are_still_skipped_after_a_load_or_a_merge(derive):
    summary = derive(DictSummary(skip_nonfinite=True) << {"old": 1.0})
    summary << {"old": NAN, "new": INF} << {"old": 3.0, "new": 5.0}
    assert summary.compute_mean() == {"old": 2, "new": 5}


@pytest.mark.parametrize(("kind", "value"), [(Summary, 2.0), (DictSummary, {"a": 2.0})])
def test_a_file_with_no_statistics_leaves_a_summary_as_it_was(kind, value):
    summary = kind() << value
    with pytest.warns(UserWarning, match=f"no statistics for this {kind.__name__}"):
        serializers.NpzDeserializer({"other": np.ones(1)}).load(summary)
    assert summary.compute_mean() == value
    with pytest.raises(TypeError, match="unsupported operand"):
        summary + value


def test_an_empty_summary_of_chainers_loads_and_goes_on():
    summary = reloaded({"_x": 0.0, "_x2": 0.0, "_n": 0}, Summary() << 9) << 1 << 3
    assert (summary.count, summary.min, summary.make_statistics()) == (2, 1, (2, 1))


@pytest.mark.parametrize("weight", [0.5, 2])
@pytest.mark.parametrize("bad", [INF, -INF])
def test_an_infinite_mean_survives_a_merge_from_either_side(bad, weight):
    merged = summary_of([1]) + summary_of([bad], [weight])
    mean, std = merged.make_statistics()
    assert mean == bad
    assert math.isnan(std)


@pytest.mark.parametrize("weight", [0.5, 2])
def test_a_range_that_one_side_lacks_is_unknown_after_a_merge(weight):
    merged = summary_of([5], [weight]) + reloaded({"_x": 1.0, "_x2": 1.0, "_n": 1}, Summary())
    assert (merged.min, merged.max) == (None, None)


@pytest.mark.parametrize(("weight", "kind"), [(2.0**62, "i"), (2.0**63, "f"), (1e30, "f")])
def test_a_weight_is_stored_as_an_integer_while_one_can_hold_it(weight, kind):
    stored = serializers.npz.serialize(summary_of([1], [weight]))["_n"]
    assert (stored, stored.dtype.kind) == (weight, kind)


@pytest.mark.parametrize("length", [3, -1])
def test_a_state_that_was_cut_short_is_refused(length):
    entries = serializers.npz.serialize(summary_of([1, 2], [2, 3]))
    entries["_lite"] = entries["_lite"][:length]
    with pytest.raises(ValueError, match="_lite entry is damaged"):
        reloaded(entries, Summary())
