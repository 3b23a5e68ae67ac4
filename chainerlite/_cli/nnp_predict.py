"""``chainerlite nnp predict``: its options, and what it says."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from chainerlite._cli.nnp_options import add_options, options_of
from chainerlite._cli.output import print_result

if TYPE_CHECKING:
    from chainerlite.nnp import Nnp, Predictor


def add_parser(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "predict",
        help="run a model on arrays, images, sounds or a dataset CSV",
        usage="chainerlite nnp predict MODEL [PARAMETERS] INPUT [INPUT ...] [options]",
        description="Prints the top classes of each example, or writes the outputs to a file. "
        "Variables such as CHAINERLITE_PREDICTOR_BATCH_SIZE give defaults for the options.",
    )
    add = parser.add_argument
    add(
        "files",
        metavar="FILE",
        nargs="+",
        help="the model's files, and .npy, .wav or .csv files, images or folders of images; for a "
        "model with several inputs, a dataset CSV or one .npy for each",
    )
    add("-o", "--out", help="a .csv, a .npy, or for several outputs a .npz")
    add("--images", metavar="FOLDER", help="write the outputs that are images there, as PNG files")
    add("--trace", metavar="FILE", help="write the time of each layer as a Chrome trace")
    add_predicting(parser, "feature_limit")
    parser.set_defaults(nnp_work=work)


def add_choice_of_network(parser: argparse.ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group()
    which.add_argument("-e", "--executor", help="by default the first")
    which.add_argument("-n", "--network", help="a network to run in place of an executor")


def add_predicting(parser: argparse.ArgumentParser, more: str = "") -> None:
    add_choice_of_network(parser)
    fields = "batch_size devices output_nodes resize_images disable_framework_auto_tuning"
    add_options(parser, f"{more} {fields}")


def opened(models: list[str], args: argparse.Namespace) -> tuple[Nnp, Predictor]:
    from chainerlite.nnp import Nnp, Options, Predictor

    options = Options(batch_size=32) | options_of(args, reads_environment=True)
    if getattr(args, "trace", None):
        options |= Options(trace_level=options.trace_level or "framework")
    archive = Nnp(*models, options=options)
    return archive, Predictor(options, archive, executor=args.executor, network=args.network)


def expect_to_write(path: str, read: list[str]) -> None:
    if not Path(path).absolute().parent.is_dir():
        raise ValueError(f"{path}: needs a folder that exists")
    if Path(path).resolve() in {Path(each).resolve() for each in read}:
        raise ValueError(f"{path}: needs a file to write that is not among those to read")


def work(args: argparse.Namespace) -> None:
    from chainerlite import nnp

    models, inputs = nnp.split_models_and_inputs(args.files)
    archive, predictor = opened(models, args)
    if args.out and args.images and Path(args.out).suffix.lower() != ".csv":
        raise ValueError(f"--images needs a .csv or no --out, got {args.out!r}")
    for path in filter(None, (args.out, args.trace, args.images)):
        expect_to_write(path, args.files)
    results = nnp.predict_chunks(predictor, nnp.read_chunks(predictor, inputs))
    if images := args.images and nnp.ImageWriter(args.images, predictor):
        results = map(images.write, results)
    if args.out:
        count = nnp.write_predictions(args.out, predictor, results, args.feature_limit is not None)
        print_result(f"Wrote {count:,} prediction{'s' * (count != 1)} to {args.out}")
    else:
        for line in nnp.prediction_lines(archive, predictor, results):
            print_result(line)
    if images:
        print_result(f"Wrote {images.count:,} image{'s' * (images.count != 1)} to {args.images}")
    if args.trace:
        predictor.save_trace(args.trace)
