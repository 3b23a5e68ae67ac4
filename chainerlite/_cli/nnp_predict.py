"""``chainerlite nnp predict``: its options, and what it says."""

from __future__ import annotations

import argparse
from pathlib import Path

from chainerlite._cli.mistakes import say


def add_parser(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "predict",
        help="run a model on .npy files, images or a dataset CSV",
        usage="chainerlite nnp predict MODEL [PARAMETERS] INPUT [INPUT ...] [options]",
        description="Prints the top classes of each example, or writes the outputs to a file. "
        "Variables such as CHAINERLITE_PREDICTOR_BATCH_SIZE give defaults for the options.",
    )
    add = parser.add_argument
    add(
        "files",
        metavar="FILE",
        nargs="+",
        help="the model's files, and .npy files, images, folders of images or dataset CSVs; for a "
        "model with several inputs, a dataset CSV or one .npy for each",
    )
    add("-o", "--out", help="a .csv, a .npy, or for several outputs a .npz")
    add("-k", "--top", type=int, help="how many classes to print; a .csv gets them too")
    add("-b", "--batch-size", type=int, help="by default 32")
    add("-d", "--device", action="append", help="such as cpu or cuda:0; repeat it")
    add("-e", "--executor", help="by default the first")
    add("-n", "--network", help="a network to run in place of an executor")
    add("--output", metavar="VARIABLE", action="append", help="a variable to return; repeat it")
    add("--resize", action="store_true", default=None, help="fit images to the model's input")
    add("--trace", metavar="FILE", help="write the time of each layer as a Chrome trace")
    add("--no-tuning", action="store_true", default=None, help="do not rewrite the graph")
    add("--encoding", help="of a dataset CSV and of protobuf text; by default UTF-8")
    parser.set_defaults(work=work)


def work(args: argparse.Namespace) -> None:
    from chainerlite._cli import predictions
    from chainerlite._cli.predictor_inputs import chunks, sorted_out
    from chainerlite.nnp import Nnp, Options, Predictor
    from chainerlite.nnp._archive import catalog_of
    from chainerlite.nnp._data import class_names

    models, inputs = sorted_out(args.files)
    try:
        options = Options(batch_size=32) | Options.from_env()
        options |= Options(
            batch_size=args.batch_size,
            feature_limit=args.top,
            devices=args.device,
            output_nodes=args.output,
            trace_level=(options.trace_level or "framework") if args.trace else None,
            disable_framework_auto_tuning=args.no_tuning,
            encoding=args.encoding,
            resize_images=args.resize,
        )
    except RuntimeError as error:  # for a GPU that is not there
        raise ValueError(str(error)) from error
    archive = Nnp(*models, options=options)
    predictor = Predictor(options, archive, executor=args.executor, network=args.network)
    if args.out:
        predictions.expect_to_fit(args.out, predictor.outputs, args.top)
    for path in filter(None, (args.out, args.trace)):
        if not Path(path).absolute().parent.is_dir():
            raise ValueError(f"{path}: needs a folder that exists")
        if Path(path).resolve() in {Path(each).resolve() for each in args.files}:
            raise ValueError(f"{path}: needs a file to write that is not among those to read")
    results = predictions.predicted(predictor, chunks(predictor, inputs))
    if args.out:
        count = predictions.write(args.out, predictor, results, with_top=args.top is not None)
        say(f"Wrote {count:,} prediction{'s' * (count != 1)} to {args.out}")
    else:
        names = [] if options.output_nodes else class_names.in_members(catalog_of(archive).others)
        for line in predictions.lines(results, options.feature_limit, names):
            say(line)
    if args.trace:
        predictor.save_trace(args.trace)
