"""Times chainerlite and its peers, each in its own interpreter.

The method and the current figures are in docs/performance.md.
"""

import argparse
import importlib.util
import json
import math
import os
import shlex
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

HERE = Path(__file__).resolve().parent
HOST_ONLY = "import report summary_add".split()
WORKLOADS = [
    *HOST_ONLY,
    *"tiny_ops mlp mlp_trainer lenet resnet lstm lstm_10x pack unpack".split(),
    *"infer_1 infer_32 dcgan word_lm wgan_gp sgemm".split(),
]
WITH_MEMORY = "resnet", "lstm", "lstm_10x"
TABLES = "small", "train", "infer", "static", "frozen", "ops", "gpu"
NAMES = {
    "chainer": "Chainer",
    "torch": "PyTorch",
    "nnabla": "nnabla",
    "compiled": "torch.compile",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
}
LIBRARIES = ("chainerlite", *NAMES)
SCRIPTS = {  # nnabla has none: it is the peer to beat on import alone
    "chainerlite": ["workloads_chainer.py", "chainerlite"],
    "chainer": ["workloads_chainer.py", "chainer"],
    **{
        side: ["workloads_torch.py", side]
        for side in ("torch", "compiled", "onnxruntime", "openvino")
    },
}
# What a training script needs, so that lazy imports do not hide their cost.
IMPORTS = {
    "chainerlite": "from {0} import Variable, functions, links, optimizers, training",
    "chainer": "from {0} import Variable, functions, links, optimizers, training",
    "torch": "import torch, torch.nn, torch.optim, torch.utils.data",
    "nnabla": "import nnabla, nnabla.functions, nnabla.parametric_functions, nnabla.solvers",
}
TOLERANCE = {"mlp_trainer": 2e-2}  # shuffled differently; all others are held to 2e-3


def environment(threads: int) -> dict[str, str]:
    env = dict(os.environ)
    for name in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":
        env.pop(name, None)
    for library in "OMP", "OPENBLAS", "MKL", "NUMBA":
        env[f"{library}_NUM_THREADS"] = str(threads)
    # chainerlite is this checkout, whether or not it is installed.
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(HERE.parent), env.get("PYTHONPATH")]))
    return env


def execute(command: list[str], threads: int) -> tuple[dict[str, dict], str]:
    """Returns the RESULT records of a command, and why others may be missing."""
    try:
        done = subprocess.run(
            command, env=environment(threads), capture_output=True, text=True, timeout=3600
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return {}, str(error)
    lines = [line for line in done.stdout.splitlines() if line.startswith("RESULT ")]
    records = [json.loads(line[len("RESULT ") :]) for line in lines]
    reason = done.stderr.strip().splitlines()[-1:] or [f"no result, status {done.returncode}"]
    return {record.pop("name"): record for record in records}, reason[0]


def run_side(
    side: str, python: list[str], names: list[str], args: argparse.Namespace
) -> dict[str, dict]:
    """Returns one record for each name."""
    results = {}
    if "import" in names and side in IMPORTS:
        clock = "process_time" if args.threads == 1 else "perf_counter"
        code = (
            f"import json, time; start = time.{clock}(); {IMPORTS[side].format(side)}; "
            f"print('RESULT', json.dumps(dict(name='import', seconds=time.{clock}() - start)))"
        )
        records, reason = execute([*python, "-c", code], args.threads)
        results["import"] = records.get("import", {"error": reason})
    if names := [name for name in names if name != "import"]:
        script, *rest = SCRIPTS[side]
        options = f"--only {','.join(names)} --threads {args.threads} --seconds {args.seconds}"
        command = [*python, str(HERE / script), *rest, *options.split(), f"--device={args.device}"]
        records, reason = execute(command, args.threads)
        results.update({name: records.get(name, {"error": reason}) for name in names})
    return results


def better(old: dict | None, new: dict) -> dict:
    """Keeps the faster of two rounds; a failure in any round stays a failure."""
    if old is None or "error" in new:
        return new
    return min(old, new, key=lambda r: r["seconds"]) if "seconds" in old else old


def reject_wrong_answers(
    name: str, row: dict[str, dict], peers: tuple[str, ...] = LIBRARIES[1:]
) -> None:
    """Turns a result that disagrees with the first peer's into a failure."""
    checks = {side: r["check"] for side, r in row.items() if r.get("check") is not None}
    reference = next((s for s in peers if s in checks), None)
    for side, value in checks.items():
        expected = checks.get(reference, value)  # with no peer, only NaN is caught
        if not math.isclose(value, expected, rel_tol=TOLERANCE.get(name, 2e-3)):
            error = f"computed {value:.6g}, {reference or 'no peer'} {expected:.6g}"
            row[side] = {"error": error, "wrong": True}


def format_time(seconds: float) -> str:
    units = ("s", 1), ("ms", 1e-3), ("us", 1e-6), ("ns", 1e-9)
    unit, scale = next((each for each in units if seconds >= each[1] * 0.9995), units[-1])
    return f"{seconds / scale:.3g} {unit}"


def cells(
    row: dict[str, dict], sides: list[str], key: str, show: Callable[[float], str]
) -> Iterator[str]:
    base = row.get("chainerlite", {}).get(key)
    for side in sides:
        record = row.get(side, {})
        if "error" in record:
            yield "WRONG" if record.get("wrong") else "FAILED"
        elif key not in record:
            yield "-"
        elif base and side != "chainerlite":
            yield f"{show(record[key])} ({record[key] / base:.2f}x)"
        else:
            yield show(record[key])


def print_table(results: dict[str, dict], sides: list[str], on_host: bool) -> None:
    table = [["workload", *sides]]
    for name, row in results.items():
        table.append([name, *cells(row, sides, "seconds", format_time)])
        if on_host and (name in WITH_MEMORY or name.startswith("train/")):
            table.append([f"{name} memory", *cells(row, sides, "peak_mib", "{:.0f} MiB".format)])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    for line in table:
        print(
            "|",
            " | ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)),
            "|",
        )
    if "chainerlite" in sides:
        print("\n(Nx) is that side divided by chainerlite: above 1, chainerlite wins.")


def print_summary(results: dict[str, dict]) -> None:
    ratios = {}
    for name, row in results.items():
        times = {side: record["seconds"] for side, record in row.items() if "seconds" in record}
        if (ours := times.pop("chainerlite", None)) and times:
            ratios[name] = min(times.values()) / ours
    if ratios:
        mean, median = (
            statistics.geometric_mean(ratios.values()),
            statistics.median(ratios.values()),
        )
        worst = min(ratios, key=ratios.get)
        print(f"Against the fastest peer: geometric mean {mean:.2f}, median {median:.2f}, ", end="")
        print(f"least {ratios[worst]:.2f} ({worst}).")


def print_failures(results: dict[str, dict]) -> int:
    """Returns the exit status."""
    failures = [
        f"{side} {name}: {record['error']}"
        for name, row in results.items()
        for side, record in row.items()
        if "error" in record
    ]
    for failure in failures:
        print(failure, file=sys.stderr)
    return 1 if failures else 0


def draw_chart(results: dict[str, dict], sides: list[str], path: Path) -> None:
    """Draws each peer's time divided by chainerlite's, as bars that start from 1."""
    from matplotlib.figure import Figure

    peers = [side for side in sides if side != "chainerlite"]
    rows = {name: row for name, row in results.items() if "seconds" in row.get("chainerlite", {})}
    figure = Figure(figsize=(8, 1.4 + 0.17 * len(rows) * max(len(peers), 2)), layout="constrained")
    axes = figure.subplots()
    for i, peer in enumerate(peers):
        ratios = {}
        for place, row in enumerate(rows.values()):
            if seconds := row.get(peer, {}).get("seconds"):
                offset = (i - (len(peers) - 1) / 2) * 0.8 / len(peers)
                ratios[place + offset] = seconds / row["chainerlite"]["seconds"]
        lengths = [ratio - 1 for ratio in ratios.values()]
        bars = axes.barh(list(ratios), lengths, 0.8 / len(peers), left=1, label=NAMES[peer])
        axes.bar_label(bars, [f"{r:.2f}" for r in ratios.values()], padding=2, fontsize="x-small")
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.use_sticky_edges = False
    axes.margins(x=0.08, y=0.02)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(rows)), list(rows))
    axes.invert_yaxis()
    axes.set_xlabel("the peer's time divided by chainerlite's: right of 1, chainerlite wins")
    figure.legend(loc="outside upper center", ncols=len(peers))
    figure.savefig(path)


def rows_of(table: str) -> list[str]:
    if table == "small":
        return WORKLOADS
    if table == "gpu":
        return ["large/resnet50", "large/bert", "lstm_10x", "pack", "unpack"]
    import ops
    import zoo

    return list(ops.OPS if table == "ops" else zoo.NETWORKS)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    for side in LIBRARIES:
        parser.add_argument(f"--{side}", metavar="PY", help=f"command of a Python that has {side}")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--device", type=int, default=-1, help="-1 for the CPU, or a GPU from 0")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.2, help="per workload and round")
    parser.add_argument("--only", help="some of the table's rows, with commas between them")
    parser.add_argument("--table", choices=TABLES, default="small")
    parser.add_argument("--json", metavar="FILE", type=Path)
    parser.add_argument("--chart", metavar="FILE", type=Path, help="such as ratios.svg")
    args = parser.parse_args()
    args.names = []
    rows = rows_of(args.table)
    usual = [name for name in rows if args.device < 0 or name not in HOST_ONLY]
    for name in args.only.split(",") if args.only else usual:
        args.names += ["infer_1", "infer_32"] if name == "infer" else [name]
    if unknown := set(args.names) - set(rows):
        parser.error(f"no rows {', '.join(sorted(unknown))}; the table has {', '.join(rows)}")
    if args.table not in ("small", "gpu"):
        args.names = [f"{args.table}/{name}" for name in args.names]
    if not any(getattr(args, side) for side in LIBRARIES):
        parser.error("give at least one interpreter")
    if args.threads < 1 or args.rounds < 1:
        parser.error("--threads and --rounds must be at least 1")
    if args.chart and not (args.chainerlite and any(getattr(args, side) for side in NAMES)):
        parser.error("--chart needs --chainerlite and a peer")
    if args.chart and not importlib.util.find_spec("matplotlib"):
        parser.error("--chart needs matplotlib: pip install matplotlib")
    return args


def main() -> int:
    args = parse_arguments()
    given = {side: getattr(args, side) for side in LIBRARIES}
    pythons = {side: shlex.split(command) for side, command in given.items() if command}
    results = {name: {} for name in args.names}
    for round_ in range(args.rounds):
        for side in reversed(pythons) if round_ % 2 else pythons:
            names = [name for name in results if side in SCRIPTS or name == "import"]
            for name, record in run_side(side, pythons[side], names, args).items():
                results[name][side] = better(results[name].get(side), record)
    for name, row in results.items():
        reject_wrong_answers(name, row)
    sides = [side for side in pythons if any(side in row for row in results.values())]
    print_table(results, sides, on_host=args.device < 0)
    print_summary(results)
    if args.json:
        document = {key: getattr(args, key) for key in ("device", "threads", "rounds")}
        document["results"] = results
        args.json.write_text(json.dumps(document, indent=1) + "\n")
    if args.chart:
        draw_chart(results, sides, args.chart)
    return print_failures(results)


if __name__ == "__main__":
    sys.exit(main())
