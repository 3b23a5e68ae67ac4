"""The examples and the benchmark run as their users would run them."""

import json
import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest

from chainerlite import links, serializers
from tests.install.using import run_the_readme
from tests.programs.running import ROOT, run


def test_the_script_in_the_readme_learns_as_well_as_it_says():
    run_the_readme()


@pytest.mark.slow
@pytest.mark.kernels
def test_the_digits_are_learned_and_the_results_are_left():
    printed = run("examples/train_digits.py")
    log = json.loads(Path("result/log").read_text())
    assert log[-1]["validation/main/accuracy"] > 0.97
    assert "validation/main/accuracy" in printed
    assert "%|" in printed
    assert Path("result/accuracy.png").stat().st_size
    assert Path("result/confusion.png").stat().st_size
    model = links.Classifier(runpy.run_path(str(ROOT / "examples/train_digits.py"))["DigitNet"]())
    serializers.load_npz("result/model.npz", model)
    assert model.predictor.scores.W.shape == (10, 1024)


@pytest.mark.slow
def test_the_names_are_learned_far_better_than_the_commonest_category():
    printed = run("examples/train_sequences.py", "--epoch", "2", "--size", "4000")
    learned, majority = map(float, re.findall(r"([\d.]+)%", printed))
    assert learned > majority + 20


@pytest.mark.slow
def test_a_model_of_nnabla_learns_new_classes():
    printed = run("examples/fine_tune_nnp.py", "--epoch", "3")
    assert float(re.search(r"all_digits.nnp gets ([\d.]+)%", printed)[1]) > 85


@pytest.mark.slow
def test_the_benchmark_of_long_networks_runs():
    assert "| ratio |" in run("benchmarks/nnp_growth.py", "--functions", "10", "--rounds", "1")


@pytest.mark.slow
def test_the_benchmark_of_growth_runs():
    printed = run("benchmarks/growth.py", "--scale", "0.01", "--rounds", "1", "--iterations", "10")
    assert "| layers saved and resumed | 2 |" in printed


@pytest.mark.slow
def test_every_benchmark_workload_runs():
    options = ["--rounds", "1", "--seconds", "0", "--json", "results.json"]
    run("benchmarks/compare.py", "--chainerlite", shlex.quote(sys.executable), *options)
    results = json.loads(Path("results.json").read_text())["results"]
    assert all("seconds" in row["chainerlite"] for row in results.values())
    assert "resnet" in results


@pytest.mark.slow
def test_the_benchmark_of_the_log_runs():
    printed = run("benchmarks/logs.py", "--entries", "5", "--rounds", "1", "--seconds", "0")
    assert re.findall(r"chainerlite (\w+) \| [\d.]+ \w?s", printed) == ["json", "jsonl", "csv"]


def test_the_tables_in_the_docs_are_those_of_the_code():
    maker = runpy.run_path(str(ROOT / "docs/make_tables.py"))
    for path, text in maker["pages"]().items():
        assert path.read_text(encoding="utf-8") == text, "run python docs/make_tables.py"


@pytest.mark.slow
def test_the_benchmark_of_predicting_runs():
    only = "resnet_1,mobilenet_1,mlp_32"
    printed = run("benchmarks/nnp_inference.py", "--only", only, "--rounds", "1", "--seconds", "0")
    assert re.findall(r"\| (\w+) +\| [\d.]+ \w?s +\| [\d.]+ \w?s \(", printed) == only.split(",")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table", "only"),
    [
        ("train", "unet_3d,stepped_gru"),
        ("infer", "bert,wavenet"),
        ("static", "policy"),
        ("frozen", "densenet,mobilenet_v2"),
        ("ops", "cube,embed"),
    ],
)
def test_the_other_tables_of_the_benchmark_run(table, only):
    options = ["--table", table, "--only", only, "--rounds", "1", "--seconds", "0"]
    printed = run("benchmarks/compare.py", "--chainerlite", shlex.quote(sys.executable), *options)
    assert re.findall(rf"\| {table}/(\w+) +\| [\d.]+ \w?s", printed) == only.split(",")


def test_the_c_that_the_architecture_quotes_is_in_the_sources():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    quotes = re.findall(r"(?s)/\* (\w+\.[ch]):.*?\*/\n(.*?)\n(?:\n|```)", page)
    assert quotes
    for name, code in quotes:
        assert code in (ROOT / "chainerlite/_kernels/csrc" / name).read_text(encoding="utf-8")
