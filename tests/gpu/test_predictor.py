"""Predictor on one GPU and on several devices."""

import numpy as np
import pytest

from chainerlite import Reporter, nnp
from tests.nnp.drawn_networks import check_a_drawn_network
from tests.nnp.small_models import assert_close, batches, classifier, normal, predictor, scores


@pytest.mark.parametrize("untuned", [False, True])
def test_every_device_takes_its_turn(gpu, untuned):
    archive, x = classifier(), normal(7, 1, 2, 3)
    devices = [-1, *range(int(gpu) + 1)]
    run = predictor(archive, devices=devices, trace_level=2, disable_framework_auto_tuning=untuned)
    assert_close(run(gpu.send(x)), scores(archive, x))
    for example in x:  # calls of one batch take turns too
        run(example[None])
    names = {"@numpy", *(f"@cupy:{n}" for n in devices[1:])}
    for events in batches(run)[:7], batches(run)[7:]:
        assert {event["args"]["device"] for event in events} == names
    assert isinstance(archive.get_parameters()["fc/W"].array, np.ndarray)


def test_the_default_is_the_first_gpu_and_a_file_goes_only_where_it_is_told(gpu):
    classifier().save("model.nnp")
    run = nnp.Predictor(nnp.Options(graph="model.nnp", trace_level="model"))
    run(normal(1, 6))
    assert batches(run)[0]["args"]["device"] == "@cupy:0"
    assert nnp.Nnp("model.nnp").get_network("net").device == -1
    assert nnp.Nnp("model.nnp", options=nnp.Options(devices=gpu)).get_network("net").device == gpu


def test_a_network_on_a_gpu_is_frozen_onto_the_host(gpu):
    archive, x = classifier(), normal(3, 1, 2, 3)
    expected, network = scores(archive, x), archive.get_network("net").to_device(gpu)
    assert_close(predictor(network)(x), expected)
    assert network.device == gpu


@pytest.mark.parametrize("seed", range(25))
def test_generated_networks(gpu, seed):
    check_a_drawn_network(seed, devices=gpu)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"gpu_metrics": "time"}, {"gpu_time"}),
        ({"gpu_metrics": "memory", "trace_level": "framework"}, {"gpu_memory"}),
        ({"trace_level": "hardware"}, {"gpu_time", "gpu_memory"}),
        ({"trace_level": "system_library"}, set()),
    ],
)
def test_gpu_metrics_are_traced_and_reported(gpu, options, expected):
    run = predictor(classifier(), devices=gpu, **options)
    with Reporter().scope(observation := {}):
        run(normal(2, 6))
    assert {key[10:] for key in observation if key.startswith("predictor/gpu")} == expected
    for name in expected:
        values = [event["args"][name] for event in batches(run)]
        total = sum(values) if name == "gpu_time" else max(values)
        assert observation[f"predictor/{name}"] >= total > 0
