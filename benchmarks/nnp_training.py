"""Times ``chainerlite nnp train`` on PNG files, beside ``nnabla_cli train``.

The method and the current figures are in docs/performance.md.
"""

import argparse
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import compare
import numpy as np
from nnp_models import Model, mlp, resnet
from PIL import Image

from chainerlite import nnp, training

BATCH = 64


def flat() -> Model:
    model = mlp()
    model.shapes["x"] = 1, 28, 28
    return model


# For each workload: its network, its images and its epochs.
WORKLOADS = {"mlp": (flat, 6400, 10), "resnet": (resnet, 640, 5)}


def write_images(folder: Path, shape: tuple[int, ...], count: int) -> None:
    """Each class is a pattern under noise."""
    random, rows = np.random.default_rng(0), ["x:image,y:label"]
    patterns = random.uniform(0, 160, (10, *shape[1:], shape[0]))
    for i in range(count):
        (folder / str(label := i % 10)).mkdir(exist_ok=True)
        pixels = patterns[label] + random.uniform(0, 95, patterns.shape[1:])
        Image.fromarray(pixels.astype(np.uint8).squeeze()).save(folder / f"{label}/{i}.png")
        rows.append(f"{label}/{i}.png,{label}")
    (folder / "train.csv").write_text("\n".join(rows) + "\n")


def write_project(folder: Path, model: Model, count: int, epochs: int) -> None:
    model.shapes["t"], scores = (1,), model.layers[-1].output
    settings = "softmax_cross_entropy_param { axis: 1 }"
    loss = model.add("SoftmaxCrossEntropy", [scores, "t"], (1,), settings=settings)
    model.save(folder / "net.nnp", BATCH)
    trained = [name for name in model.weights if not name.endswith(("mean", "var"))]
    recipe = f"""
        global_config {{ default_context {{ backends: "cpu:float" }} }}
        training_config {{ max_epoch: {epochs} iter_per_epoch: {count // BATCH} }}
        dataset {{ name: "Training" uri: "train.csv" cache_dir: "cache"
                   create_cache_explicitly: true batch_size: {BATCH} }}
        optimizer {{ name: "O" network_name: "net" dataset_name: "Training" update_interval: 1
          solver {{ type: "Momentum" momentum_param {{ lr: 0.001 momentum: 0.9 }} }}
          data_variable {{ variable_name: "x" data_name: "x" }}
          data_variable {{ variable_name: "t" data_name: "y" }}
          loss_variable {{ variable_name: "{loss}" }}
    """
    for name in trained:
        recipe += f'parameter_variable {{ variable_name: "{name}" learning_rate_multiplier: 1 }}'
    (folder / "recipe.nntxt").write_text(recipe + "}")
    nnp.Nnp(folder / "net.nnp", folder / "recipe.nntxt").save(folder / "model.nnp")


def timed(command: list[str], folder: Path) -> tuple[float, float]:
    """Returns the seconds on the wall clock, and the last epoch's loss."""
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        done = subprocess.run(
            [*command, "-o", out], cwd=folder, env=compare.environment(1), capture_output=True
        )
        seconds = time.perf_counter() - start
        if done.returncode:
            sys.exit(done.stderr.decode())
        last = training.load_log(out)[-1]
    return seconds, last.get("O/loss", last.get("cost"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nnabla", metavar="CLI", required=True, help="the command nnabla_cli")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    ours = [sys.executable, "-m", "chainerlite", "nnp", "train", "model.nnp"]
    theirs = [*shlex.split(args.nnabla), "train", "-c", "model.nnp", "-p", "model.nnp"]
    print("| Workload | chainerlite | nnabla's time divided by it | With --cache-limit 0 |")
    for name, (make, count, epochs) in WORKLOADS.items():
        with tempfile.TemporaryDirectory() as text:
            folder, model = Path(text), make()
            write_images(folder, model.shapes["x"], count)
            write_project(folder, model, count, epochs)
            sides = ours, theirs, [*ours, "--cache-limit", "0"]
            results = np.array(
                [[timed(side, folder) for side in sides] for _ in range(args.rounds)]
            )
        np.testing.assert_allclose(results[..., 1], results[0, 0, 1], rtol=0.05)
        own, nnabla, uncached = results[..., 0].min(0)
        ratios = f"{nnabla / own:.2f} | {nnabla / uncached:.2f}"
        print(f"| {name} | {compare.format_time(own)} | {ratios} |")


if __name__ == "__main__":
    main()
