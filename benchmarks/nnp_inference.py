"""Times Predictor on .nnp files, beside itself untuned, nnabla and ONNX Runtime.

The method and the current figures are in docs/performance.md.
"""

import argparse
import functools
import shlex
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import common
import compare
import numpy as np
from nnp_models import MODELS

WORKLOADS = [f"{name}_{size}" for name in MODELS for size in (1, 32)]
ONNX_TYPES = {"Convolution": "Conv", "AveragePooling": "AveragePool", "Add2": "Add", "ReLU": "Relu"}


def with_chainerlite(path: Path, x: np.ndarray, threads: int, tunes: bool = True) -> Callable:
    from chainerlite import nnp

    options = nnp.Options(
        graph=path, batch_size=len(x), devices="cpu", disable_framework_auto_tuning=not tunes
    )
    return functools.partial(nnp.Predictor(options).predict, x)


def with_nnabla(path: Path, x: np.ndarray, threads: int) -> Callable:
    from nnabla.utils.nnp_graph import NnpLoader

    network = NnpLoader(str(path)).get_network("net", batch_size=len(x))
    (output,) = network.outputs.values()

    def run() -> np.ndarray:
        network.inputs["x"].d = x
        output.forward(clear_buffer=True)
        return output.d

    return run


def with_onnxruntime(path: Path, x: np.ndarray, threads: int) -> Callable:
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    model, nodes = MODELS[path.stem](), []
    weights = model.weights | {"zero": np.float32(0), "six": np.float32(6)}
    for kind, inputs, output, _, attributes in model.layers:
        if kind == "BatchNormalization":
            weights |= {name: weights[name].ravel() for name in inputs[1:]}
            inputs = [inputs[i] for i in (0, 2, 1, 3, 4)]
        elif kind == "ReLU6":
            kind, inputs = "Clip", [*inputs, "zero", "six"]
        elif kind == "Affine":
            nodes.append(helper.make_node("Flatten", inputs[:1], [f"{output}/rows"]))
            kind, inputs = "Gemm", [f"{output}/rows", *inputs[1:]]
        nodes.append(helper.make_node(ONNX_TYPES.get(kind, kind), inputs, [output], **attributes))
    ends = ("x", x.shape), (model.layers[-1].output, None)
    first, last = (helper.make_tensor_value_info(n, TensorProto.FLOAT, shape) for n, shape in ends)
    stored = [numpy_helper.from_array(np.array(w), name) for name, w in weights.items()]
    graph = helper.make_graph(nodes, "net", [first], [last], stored)
    proto = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(proto.SerializeToString(), settings)
    return lambda: session.run(None, {"x": x})[0]


SIDES: dict[str, Callable] = {
    "chainerlite": with_chainerlite,
    "untuned": functools.partial(with_chainerlite, tunes=False),
    "nnabla": with_nnabla,
    "onnxruntime": with_onnxruntime,
}


def case(args: argparse.Namespace, workload: str) -> common.Case:
    name, size = workload.split("_")
    x, _ = common.batch(int(size), *MODELS[name]().shapes["x"])
    run = SIDES[args.side](args.folder / f"{name}.nnp", x, args.threads)
    return common.Case(run, common.checksum)


def measure(args: argparse.Namespace, folder: str) -> dict[str, dict]:
    """Runs each side in its own interpreter, in turns."""
    peers = {side: getattr(args, side) for side in ("nnabla", "onnxruntime")}
    pythons = {"chainerlite": [sys.executable], "untuned": [sys.executable]}
    pythons |= {side: shlex.split(command) for side, command in peers.items() if command}
    options = f"--only {args.only} --threads {args.threads} --seconds {args.seconds}".split()
    results: dict[str, dict] = {name: {} for name in args.only.split(",")}
    for round_ in range(args.rounds):
        for side in reversed(pythons) if round_ % 2 else pythons:
            command = [*pythons[side], __file__, "--side", side, "--folder", folder, *options]
            records, reason = compare.execute(command, args.threads)
            for name, row in results.items():
                row[side] = compare.better(row.get(side), records.get(name, {"error": reason}))
    return results


def main() -> int:
    parser = common.parser()
    parser.description = __doc__
    parser.set_defaults(only=",".join(WORKLOADS))
    for side in "nnabla", "onnxruntime":
        parser.add_argument(f"--{side}", metavar="PY", help=f"command of a Python that has {side}")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--side", choices=SIDES, help=argparse.SUPPRESS)
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if set(args.only.split(",")) - set(WORKLOADS) or args.device >= 0 or args.rounds < 1:
        parser.error(f"it runs {', '.join(WORKLOADS)} on the CPU, for at least one round")
    if args.side:
        cases = {name: functools.partial(case, args, name) for name in WORKLOADS}
        common.run(cases, args, wait=lambda: None)
        return 0
    sys.path.insert(0, str(compare.HERE.parent))  # as for the sides, chainerlite is this checkout
    with tempfile.TemporaryDirectory() as folder:
        for name, make in MODELS.items():
            make().save(Path(folder, f"{name}.nnp"))
        results = measure(args, folder)
    for name, row in results.items():
        compare.reject_wrong_answers(name, row, ("nnabla", "onnxruntime", "untuned"))
    compare.print_table(results, list(next(iter(results.values()))), on_host=False)
    return compare.print_failures(results)


if __name__ == "__main__":
    sys.exit(main())
