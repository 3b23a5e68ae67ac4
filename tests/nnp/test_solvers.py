"""The solvers give nnabla's numbers, and the schedules their formulas'."""

import numpy as np
import pytest

from chainerlite import nnp
from chainerlite.nnp import _schema
from tests.nnp import building, recipes, solver_cases
from tests.nnp.runs import by_nnabla, trained


@pytest.mark.parametrize("case", solver_cases.CASES)
def test_a_solver_steps_as_nnablas_does(tmp_path, case):
    np.testing.assert_allclose(trained(tmp_path, case), by_nnabla(case), rtol=1e-4, atol=1e-5)


def test_every_solver_of_the_schema_has_a_case():
    fields = _schema.new_message().optimizer.add().solver.DESCRIPTOR.fields
    blocks = [each for each in fields if each.name.endswith("_param") and each.number < 200]
    covered = {(kind + "Parameter", *fields) for kind, fields, _ in solver_cases.CASES.values()}
    expected = [(each.message_type.name, *each.message_type.fields_by_name) for each in blocks]
    assert set(map(frozenset, covered)) == set(map(frozenset, expected))


def test_amsbound_holds_a_large_rate_to_its_upper_bound(tmp_path):
    settings = "alpha: 100 beta1: 0 beta2: 0.5 final_lr: 0.125 gamma: 0.5"
    bounded = f'type: "AMSBound" amsbound_param {{ {settings} }}'
    results = []
    for solver in bounded, 'type: "Sgd" sgd_param { lr: 0.375 }':
        archive = nnp.Nnp(recipes.write(tmp_path, recipes.optimizer(solver=solver)))
        archive.get_optimizer("O").update(0)
        results.append(recipes.values(archive)["two/W"])
    np.testing.assert_allclose(*results, rtol=1e-6)


def optimizer_with(solver):
    text = recipes.networks() + recipes.optimizer(solver=solver)
    return building.load(text, recipes.weights()).get_optimizer("O")


def scheduler(kind, settings):
    return f'lr_scheduler_type: "{kind}" {kind.lower()}_scheduler_param {{ {settings} }} '


WARMUP = "linear_warmup_scheduler_param { warmup_iter: 4 } lr_warmup_scheduler_type: "


@pytest.mark.parametrize(
    ("settings", "shares"),
    [
        ("", [1, 1, 1]),
        ("lr_decay: 0.5", [1, 0.5, 0.25]),
        ("lr_decay_interval: 2", [1, 1, 1]),
        ("lr_decay: 0.5 lr_decay_interval: 2", [1, 1, 0.5, 0.5, 0.25]),
        (scheduler("Exponential", "gamma: 0.5") + "lr_decay: 0.1", [1, 0.5, 0.25]),
        (scheduler("Exponential", "gamma: 0.5 iter_interval: 2"), [1, 1, 0.5]),
        (scheduler("Step", "gamma: 0.5 iter_steps: [3, 1]"), [1, 0.5, 0.5, 0.25]),
        (scheduler("Cosine", "max_iter: 3"), [1, 0.75, 0.25, 0]),
        (scheduler("Polynomial", "max_iter: 4 power: 0.5"), [1, 0.75**0.5, 0.5**0.5, 0.5, 0, 0]),
        (scheduler("Polynomial", ""), [1, 1]),
        (WARMUP + '"Linear" lr_decay: 0.5', [0.25, 0.25, 3 / 16, 1 / 8, 1 / 16]),
        (WARMUP + '"None"', [1, 1]),
    ],
)
def test_schedules(settings, shares):
    optimizer = optimizer_with(f"{recipes.SGD} {settings}")
    rates = [optimizer.get_learning_rate(i) for i in range(len(shares))]
    assert rates == pytest.approx([0.25 * share for share in shares])


@pytest.mark.parametrize(
    ("solver", "said"),
    [
        ('type: "Eve"', "type must be 'Sgd'.* got 'Eve'"),
        ('type: "Adam" adam_param { beta2: 1 }', "Adam needs beta2 to be at least 0 and below 1"),
        ('type: "AdaBound"', "gamma to be above 0, got 0"),
        ('type: "Sgd" sgd_param { lr: nan }', "lr to be a number"),
        ('type: "Sgd" lr_scheduler_type: "Custom"', "lr_scheduler_type .* got 'Custom'"),
        ('type: "Sgd" lr_scheduler_type: "Cosine"', "max_iter of 1 or more, got 0"),
        ('type: "Sgd" lr_decay: 1e30', "learning rate at iteration 100"),
    ],
)
def test_settings_that_cannot_be_honoured_are_refused_by_name(solver, said):
    with pytest.raises(nnp.NnpError, match=said):
        optimizer_with(solver).get_learning_rate(100)
