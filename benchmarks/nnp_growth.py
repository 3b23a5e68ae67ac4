"""Times the loading and running of a long nnabla network, and of one ten times as long.

The method and the current figures are in docs/performance.md.
"""

import argparse
import gc
import io
import time
from collections.abc import Iterator

import numpy as np
from compare import format_time

from chainerlite import functions as F, nnp

STAGES = "read", "build", "forward", "backward", "all"
WIDTH = 8


def model(functions: int) -> bytes:
    """Returns a .nnp of Affines that take turns with Tanhs."""
    lines = [f'variable {{ name: "y-1" shape {{ dim: -1 dim: {WIDTH} }} }}']
    parameters = {}
    for i in range(functions // 2):
        parameters[f"fc{i}/W"] = np.eye(WIDTH)
        lines.append(f"""
            variable {{ name: "fc{i}/W" type: "Parameter" shape {{ dim: {WIDTH} dim: {WIDTH} }} }}
            variable {{ name: "a{i}" shape {{ dim: -1 dim: {WIDTH} }} }}
            variable {{ name: "y{i}" shape {{ dim: -1 dim: {WIDTH} }} }}
            function {{ type: "Affine" input: ["y{i - 1}", "fc{i}/W"] output: "a{i}"
                affine_param {{ base_axis: 1 }} }}
            function {{ type: "Tanh" input: "a{i}" output: "y{i}" }}""")
    nnp.save_parameters(weights := io.BytesIO(), parameters)
    text = f'network {{ name: "net" {"".join(lines)} }}'
    nnp.Nnp(text.encode(), weights.getvalue()).save(whole := io.BytesIO())
    return whole.getvalue()


def moments(data: bytes) -> Iterator[float]:
    """Yields the CPU time at the start and after each stage."""
    gc.collect()
    yield time.process_time()
    archive = nnp.Nnp(data)
    yield time.process_time()
    network = archive.get_network("net")
    yield time.process_time()
    loss = F.sum(network(np.ones((4, WIDTH), np.float32)))
    yield time.process_time()
    loss.backward()
    yield time.process_time()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--functions", type=int, default=1000, help="of the shorter network")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    sizes = args.functions, 10 * args.functions
    models = list(map(model, sizes))
    best = np.min([[np.diff([*moments(m)]) for m in models] for _ in range(args.rounds)], 0)
    best = np.column_stack([best, best.sum(1)])
    print("| functions |", " | ".join(STAGES), "|")
    for size, times in zip(sizes, best, strict=True):
        print(f"| {size} |", " | ".join(map(format_time, times)), "|")
    print("| ratio |", " | ".join(f"{ratio:.1f}" for ratio in best[1] / best[0]), "|")


if __name__ == "__main__":
    main()
