"""The chart that the benchmark draws."""

import runpy
from pathlib import Path


def test_the_chart_shows_each_ratio_that_was_measured():
    compare = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/compare.py"))
    results = {
        "lenet": {
            "chainerlite": {"seconds": 2},
            "torch": {"seconds": 1},
            "chainer": {"seconds": 7},
        },
        "pack": {"chainerlite": {"seconds": 4}, "torch": {"seconds": 5}, "chainer": {"absent": 1}},
        "broken": {"chainerlite": {"error": "no"}, "torch": {"seconds": 5}},
    }
    compare["draw_chart"](results, ["chainerlite", "chainer", "torch"], Path("chart.svg"))
    drawn = Path("chart.svg").read_text()
    assert all(f"<!-- {text} -->" in drawn for text in ["0.50", "3.50", "1.25", "pack", "PyTorch"])
    assert "broken" not in drawn
