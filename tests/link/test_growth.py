"""Work that grows in step with its job, counted in calls."""

import pickle
import random
import warnings

import pytest

from chainerlite import Link, Sequential
from chainerlite.training.extensions._spelling import warn_of_misspelt
from tests.counting import calls


def appending(count, functions=0):
    model = Sequential(*[abs] * functions)
    for _ in range(count):
        model.append(Link())
        model.append(abs)


def checking(count):
    wanted = [f"main/gone{i}" for i in range(count)]
    warn_of_misspelt(None, wanted, [f"main/weight_{i}_norm" for i in range(count)])


@pytest.mark.parametrize("job", [appending, lambda n: appending(n, n // 2), checking])
def test_four_times_the_job_is_four_times_the_work(job):
    job(60)
    assert calls(job, 400) < 5 * calls(job, 100)


def test_links_know_their_numbers_after_any_edit():
    chance = random.Random(0)
    for _ in range(100):
        model, removed = Sequential(), {}
        for _ in range(15):
            layer, edit = chance.choice([Link(), Link(), abs]), chance.randrange(8)
            if edit == 0:
                model.insert(chance.randint(0, len(model)), layer)
            elif edit == 1 and len(model):
                gone = model.pop(chance.randrange(len(model)))
                removed[gone] = getattr(gone, "name", None)
            elif edit == 2:
                model = chance.choice([model.copy(), pickle.loads(pickle.dumps(model))])
            else:
                model.append(layer)
            names = [link.name for link in model.children()]
            assert names == list(map(str, range(len(names))))
        assert removed == {gone: getattr(gone, "name", None) for gone in removed}


@pytest.mark.parametrize("slip", ["maain/loss", "main/lloss", "main/los", "loss", "MAIN/loss"])
def test_a_slip_is_found_among_many_keys(slip):
    found = [f"{part}/{word}{i}" for part in ("main", "x") for word in "klm" for i in range(200)]
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        warn_of_misspelt(None, [slip], [*found, "main/loss"])
    assert "did you mean 'main/loss'" in str(said[0].message)
