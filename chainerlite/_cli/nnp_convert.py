"""``chainerlite nnp convert``: its options."""

from __future__ import annotations

import argparse
from pathlib import Path

from chainerlite._cli.nnp_options import add_options, options_of
from chainerlite._cli.nnp_predict import add_choice_of_network, expect_to_write
from chainerlite._cli.output import print_result


def add_parser(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "convert",
        help="write a model as an ONNX file",
        description="Writes what predict computes, under the file's names for inputs and outputs.",
    )
    add = parser.add_argument
    add("files", metavar="MODEL", nargs="+", help="a .nnp, or a network and its parameters")
    add("-o", "--out", required=True, help="the .onnx to write")
    sizes = "fix the size of the batch; by default the ONNX file takes any"
    add("-b", "--batch-size", dest="fixed_batch", metavar="N", type=int, help=sizes)
    add_choice_of_network(parser)
    add_options(parser, "output_nodes")
    parser.set_defaults(nnp_work=work)


def work(args: argparse.Namespace) -> None:
    from chainerlite import nnp

    if Path(args.out).suffix.lower() != ".onnx":
        raise ValueError(f"--out needs a name that ends in .onnx, got {args.out!r}")
    expect_to_write(args.out, args.files)
    options = options_of(args, reads_environment=True) | nnp.Options(devices="cpu")
    archive = nnp.Nnp(*args.files, options=options)
    predictor = nnp.Predictor(options, archive, executor=args.executor, network=args.network)
    print_result(nnp.write_onnx(args.out, predictor, args.fixed_batch))
    if names := archive.get_class_names():
        print_result(nnp.class_legend(names))
