"""A file's optimizers and monitors take the batches, and make the steps, that it says."""

import contextlib
import re

import numpy as np
import pytest

import chainerlite
from chainerlite import functions as F, links as L, nnp, optimizers, using_config
from tests.nnp import building, recipes
from tests.nnp.building import function, network, variable
from tests.nnp.recipes import NAMES, dataset, loss_of, monitor, optimizer, values

X, T = recipes.rows()
STILL = 'type: "Sgd"'
MOMENTUM = 'type: "Momentum" momentum_param { lr: 0.25 momentum: 0.5 }'


@pytest.fixture
def opened(tmp_path):
    def open_with(*parts, dropout=None, **options):
        path = recipes.write(tmp_path, *parts, dropout=dropout)
        return nnp.Nnp(path, options=nnp.Options(**options))

    return open_with


def loss_at(*rows):
    return pytest.approx(loss_of(recipes.weights(), X[list(rows)], T[list(rows)]), rel=1e-5)


def gradient(w, rows):
    v = {name: chainerlite.Variable(each) for name, each in w.items()}
    y = F.tanh(X[rows] @ v["one/W"] + v["one/b"]) @ v["two/W"] + v["two/b"]
    F.mean_squared_error(y, T[rows]).backward()
    return {name: each.grad for name, each in v.items()}


def assert_weights(archive, expected):
    for name, array in values(archive).items():
        np.testing.assert_allclose(array, expected[name], atol=1e-6, err_msg=name)


def moved(archive, before):
    return [name for name, now in values(archive).items() if not np.array_equal(now, before[name])]


def test_names_and_records(opened):
    archive = opened(optimizer(more="update_interval: 3", trains=["one/b"]), monitor())
    assert (archive.get_optimizer_names(), archive.get_monitor_names()) == (["O"], ["valid_error"])
    trains, watches = archive.get_optimizer("O"), archive.get_monitor("valid_error")
    assert (trains.name, trains.network_name, trains.update_interval) == ("O", "Main", 3)
    assert trains.get_data_variables() == [("x", "x"), ("t", "y")]
    assert trains.get_loss_variables() == [nnp.LossVariable("loss")]
    assert trains.get_parameter_variables() == [nnp.ParameterVariable("one/b", 1)]
    assert watches.get_monitor_variables() == [nnp.MonitorVariable("loss", "Error", "", 0)]
    assert watches.get_network()["one"] is trains.get_network()["one"]
    with pytest.raises(nnp.NnpError, match="no optimizer 'P'; it has 'O'"):
        archive.get_optimizer("P")


def test_batches_wrap_round_and_are_shared_within_an_iteration(opened):
    later = optimizer("P", STILL, "start_iter: 3 end_iter: 4")
    archive = opened(optimizer("O", STILL, "start_iter: 2"), later)
    losses = [[archive.get_optimizer(name).update(i) for name in "OP"] for i in range(5)]
    assert losses == [
        [None, None],
        [loss_at(0, 1, 2, 3), None],
        [loss_at(4, 5, 6, 7)] * 2,
        [loss_at(8, 9, 0, 1)] * 2,
        [loss_at(2, 3, 4, 5), None],
    ]


def test_shuffling_gives_each_row_once_in_a_new_order(opened):
    shuffled = dataset(batch_size=1, more="shuffle: true")
    update = opened(shuffled, optimizer(solver=STILL)).get_optimizer("O").update
    np.random.seed(0)
    first, second = np.reshape([update(i) for i in range(20)], (2, 10)).tolist()
    assert first != second
    assert sorted(first) == sorted(second)
    assert all(loss_at(row) in first for row in range(10))


def test_each_optimizer_sums_its_own_gradients_over_its_interval(opened):
    slow = optimizer("O", recipes.SGD + " weight_decay: 0.5", "update_interval: 2")
    archive = opened(slow, optimizer("P", STILL))
    w = recipes.weights()
    for i in range(2):
        assert not moved(archive, w)
        for name in "OP":
            archive.get_optimizer(name).update(i)
        archive.get_network("Main").zerograds()
    a, b = gradient(w, slice(0, 4)), gradient(w, slice(4, 8))
    assert_weights(archive, {k: w[k] - 0.25 * (a[k] + b[k] + 0.5 * w[k]) for k in w})


def test_two_optimizers_of_one_parameter_each_have_their_state(opened):
    archive = opened(optimizer("O", MOMENTUM), optimizer("P", MOMENTUM))
    w, velocities = recipes.weights(), {name: dict.fromkeys(NAMES, 0) for name in "OP"}
    for i in range(2):
        for name, u in velocities.items():
            archive.get_optimizer(name).update(i)
            for key, g in gradient(w, slice(4 * i, 4 * i + 4)).items():
                u[key] = 0.5 * u[key] + 0.25 * g
                w[key] = w[key] - u[key]
    assert_weights(archive, w)


def test_a_users_update_rules_are_left_alone(opened):
    archive = opened(optimizer(solver=MOMENTUM))
    net = archive.get_network("Main")
    optimizers.Adam().setup(net)
    rule = net["one"].W.update_rule
    archive.get_optimizer("O").update(0)
    assert net["one"].W.update_rule is rule
    assert (rule.t, rule.state) == (0, None)


def test_a_listed_parameter_moves_whatever_need_grad_its_file_gave_it(opened, tmp_path):
    archive = opened(optimizer())
    archive.get_parameters()["one/b"].need_grad = False
    archive.save(tmp_path / "frozen.nnp")
    (archive := nnp.Nnp(tmp_path / "frozen.nnp")).get_optimizer("O").update(0)
    assert moved(archive, recipes.weights()) == list(NAMES)


def test_only_listed_parameters_that_the_user_has_not_frozen_move(opened):
    zero = 'parameter_variable { variable_name: "two/W" }'
    solver = recipes.SGD + " weight_decay: 0.5"
    archive = opened(optimizer(solver=solver, more=zero, trains=["one/W", "one/b"]))
    archive.get_parameters()["one/b"].need_grad = False
    archive.get_optimizer("O").update(0)
    assert moved(archive, recipes.weights()) == ["one/W"]


@pytest.mark.parametrize("updates_before", [0, 2])
@pytest.mark.parametrize("make", [L.Linear, lambda n: chainerlite.Sequential(L.Linear(n))])
def test_an_assigned_link_of_another_size_is_trained(opened, tmp_path, updates_before, make):
    archive = opened(optimizer(solver=MOMENTUM))
    for i in range(updates_before):
        archive.get_optimizer("O").update(i)
    archive.get_network("Check")["two"] = link = make(3)
    archive.set_dataset("Training", recipes.write_csv(tmp_path / "wide.csv", x=X, y=X))
    archive.get_optimizer("O").update(2)
    before = [each.array.copy() for each in link.params()]
    archive.get_optimizer("O").update(3)
    assert [(each.array != old).all() for each, old in zip(link.params(), before, strict=True)] == [
        True,
        True,
    ]


def test_a_name_with_an_id_stands_for_all_its_copies():
    looped, loop = 'repeat_id: "L"', 'repeat_param { repeat_id: "L" times: 2 }'
    body = [
        'repeat_info { id: "L" times: 2 }',
        variable("w{L}", (1, 1), "Parameter", looped),
        variable("in", (-1, 1), more=looped),
        variable("out", (-1, 1), more=looped),
        f'function {{ type: "RepeatStart" input: ["x", "out"] output: "in" {looped} {loop} }}',
        function("Mul2", "in w{L}", "out", repeat=["L"]),
        f'function {{ type: "RepeatEnd" input: "out" output: "loss" {loop} }}',
    ]
    ones = 'generator_variable { variable_name: "x" type: "Constant" multiplier: 1 }'
    text = network("Main", {"x": (-1, 1), "loss": (-1, 1)}, {}, *body)
    text += optimizer(more=ones, trains=["w{L}"], on=(), columns={})
    archive = building.load(text, {"w[0]": np.full((1, 1), 2.0), "w[1]": np.full((1, 1), 3.0)})
    assert archive.get_optimizer("O").update(0) == 6
    assert [each.item() for each in values(archive).values()] == [1.25, 2.5]


def test_columns_may_come_from_several_datasets(opened, tmp_path):
    recipes.write_csv(tmp_path / "x.csv", x=X)
    recipes.write_csv(tmp_path / "y.csv", y=T[:6])
    both = {"on": ["A", "B"]}
    parts = dataset("A", "x.csv"), dataset("B", "y.csv"), optimizer(solver=STILL, **both)
    archive = opened(*parts, monitor(**both))
    w = recipes.weights()
    expected = [loss_of(w, X[:4], T[:4]), loss_of(w, X[4:8], T[[4, 5, 0, 1]])]
    assert [archive.get_optimizer("O").update(i) for i in range(2)] == pytest.approx(expected)
    whole = loss_of(w, X, T[np.arange(10) % 6])
    assert archive.get_monitor("valid_error").monitor_epoch() == pytest.approx(whole)


@pytest.mark.parametrize(
    ("name", "value"),
    {"iter": 6, "max_iter": 20, "epoch": 1, "epochf": 1.5, "max_epoch": 5, "progress": 0.3}.items(),
)
def test_a_variable_may_be_filled_with_the_progress(opened, name, value):
    config = "training_config { max_epoch: 5 iter_per_epoch: 4 }"
    archive = opened(config, optimizer(columns={"x": "x", "t": f"%{name}"}))
    expected = loss_of(recipes.weights(), X[:4], value)
    assert archive.get_optimizer("O").update(6) == pytest.approx(expected)


@pytest.mark.parametrize("batch_size", [4, 5, 64])
def test_a_monitor_sees_every_row_once_each_time(opened, batch_size):
    shuffled = dataset(batch_size=batch_size, more="shuffle: true")
    archive = opened(shuffled, optimizer(solver=STILL), monitor())
    for i in range(2):
        archive.get_optimizer("O").update(i)
        assert archive.get_monitor("valid_error").monitor_epoch() == loss_at(*range(10))


def test_the_config_has_no_say(opened):
    results = []
    for train in True, False:
        archive = opened(optimizer(), monitor(network_name="Main"), dropout=7)
        with using_config("train", train), using_config("enable_backprop", train):
            archive.get_optimizer("O").update(0)
            results.append(archive.get_monitor("valid_error").monitor_epoch())
    assert results[0] == results[1]


@pytest.mark.parametrize("uri", ["C:\\Users\\me\\train.csv", "s3://bucket/index.csv", ""])
def test_a_dataset_is_opened_only_to_train_and_can_be_pointed_elsewhere(opened, tmp_path, uri):
    archive = opened(dataset(uri=uri), optimizer())
    trains = archive.get_optimizer("O")
    with pytest.raises(nnp.NnpError, match=re.escape(repr(uri)) + r".*set_dataset\('Training'"):
        trains.update(0)
    archive.set_dataset("Training", tmp_path / "train.csv")
    archive.save(tmp_path / "pointed.nnp")
    assert trains.update(0) == loss_at(0, 1, 2, 3)
    assert nnp.Nnp(tmp_path / "pointed.nnp").get_optimizer("O").update(0) == loss_at(0, 1, 2, 3)


@pytest.mark.parametrize(
    ("parts", "said"),
    [
        ([optimizer(on=["Other"])], "no dataset 'Other'; it has 'Training'"),
        ([optimizer(trains=["three/W"])], "no variable 'three/W'"),
        ([optimizer(columns={"x": "x", "t": "z"})], r"column 'z', but .*train\.csv has 'x', 'y'"),
        ([optimizer(columns={"x": "x", "t": "x"})], r"line 2: .* needs shape \(2,\), got \(3,\)"),
        ([optimizer(columns={"x": "x"})], "needs a value for 't'"),
        ([optimizer(), dataset(batch_size=10**12)], "batch_size from 1 to"),
        ([optimizer(), dataset(batch_size=-1)], "batch_size from 1 to"),
        ([optimizer(), dataset(batch_size=60_000)], "size_limit"),
    ],
)
def test_a_recipe_that_does_not_fit_is_refused(opened, parts, said):
    archive = opened(*parts, size_limit=10**6)
    with pytest.raises(nnp.NnpError, match=f"optimizer 'O': .*{said}"):
        archive.get_optimizer("O").update(0)
    assert not moved(archive, recipes.weights())


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # of a run that diverges
def test_a_damaged_recipe_raises_our_error_and_no_other(tmp_path, rounds=100):
    adam = 'type: "Adam" adam_param { alpha: 0.1 beta1: 0.9 } weight_decay: 0.1 lr_decay: 0.5'
    text = recipes.networks(7) + dataset(uri="train.csv") + optimizer(solver=adam) + monitor()
    recipes.write(tmp_path)
    spots = list(re.finditer(r'(?<=: )("[^"]*"|[-\d.]+)', text))
    numbers = "0", "-1", "1", "2", "5", "-7", "9223372036854775807", "1e38", "nan"
    words = [each[0] for each in spots if each[0].startswith('"')] + ['""', '"\\000"', '"."']
    random, survived = np.random.RandomState(0), 0
    for _ in range(rounds):
        spot = spots[random.randint(len(spots))]
        new = random.choice(words if spot[0].startswith('"') else numbers)
        (path := tmp_path / "damaged.nntxt").write_text(
            text[: spot.start()] + new + text[spot.end() :]
        )
        with contextlib.suppress(nnp.NnpError):
            archive = nnp.Nnp(path, building.parameter_bytes(recipes.weights()))
            archive.get_optimizer("O").update(0)
            archive.get_monitor("valid_error").monitor_epoch()
            survived += 1
    assert 0 < survived < rounds
