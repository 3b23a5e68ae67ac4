"""``chainerlite nnp train``: its options, and what it says."""

from __future__ import annotations

import argparse
import signal
from pathlib import Path

from chainerlite._cli.nnp_options import add_options, options_of
from chainerlite._cli.output import print_error, print_result

_COUNTS = "max_epoch", "iter_per_epoch", "monitor_interval"
_AS_BEFORE = "--resume needs the model, the data and the options (such as --classes) as before"


def add_parser(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "train",
        help="train a model with the optimizers and datasets that its file names",
        description="Trains a model as its file says. It writes results.nnp, a log, a plot and a "
        "snapshot into a folder.",
    )
    add = parser.add_argument
    add("files", metavar="FILE", nargs="+", help="a .nnp, or a network and its parameters")
    add("-o", "--out", default="result", help="the folder for the results; by default result")
    add("--resume", action="store_true", help="go on from where the folder's run stopped")
    add(
        "--dataset",
        metavar="NAME=PATH",
        action="append",
        default=[],
        help="a CSV file, as in Training=train.csv, or a folder with a folder of images for each "
        "class; repeat it",
    )
    add("--classes", metavar="N", type=int, help="start with a new last layer, for N classes")
    for count in "--max-epoch", "--iter-per-epoch", "--monitor-interval":
        add(count, metavar="N", type=int, help="by default the file's")
    add("--seed", type=int, help="for new weights, shuffling and dropout")
    add_options(parser, "batch_size devices resize_images initialize_missing cache_limit")
    add("-q", "--quiet", action="store_true", help="print no table and no progress bar")
    parser.set_defaults(nnp_work=work)


def work(args: argparse.Namespace) -> int:
    import numpy as np

    from chainerlite import nnp

    counts = {key: getattr(args, key) for key in _COUNTS}
    for key, count in {**counts, "batch_size": args.batch_size, "classes": args.classes}.items():
        if count is not None and count < 1:
            raise ValueError(f"--{key.replace('_', '-')} must be 1 or more, got {count}")
    if args.seed is not None:
        np.random.seed(args.seed)
    archive = nnp.Nnp(*args.files, options=options_of(args))
    for pair in args.dataset if archive.get_optimizer_names() else ():  # or get_trainer refuses
        name, equals, path = pair.partition("=")
        if not equals:
            example = next(iter(archive.get_dataset_names()), "Training")
            raise ValueError(f"--dataset needs NAME=PATH, as in {example}={pair}, got {pair!r}")
        archive.set_dataset(name, Path(path).expanduser())  # a shell leaves a ~ after = alone
    unused = ""
    if args.classes:
        archive, scopes, unused = nnp.with_classes(archive, args.classes)
        if not args.quiet and not (args.resume and Path(args.out, nnp.SNAPSHOT).exists()):
            print_result(f"New layers: {', '.join(scopes)}")
    trainer = archive.get_trainer(args.out, **counts, resume=args.resume, quiet=args.quiet)
    if (start := trainer.updater.start).news:
        cure = "; raise --max-epoch to go on" if start.has_ended else ""
        cure = cure if args.resume else "; --resume goes on from its own epoch"
        print_result(start.news + cure)
    elif unused and not start.has_snapshot:
        print_result(f"The solver state in {unused} is not used: --classes draws a new layer")
    if start.has_ended:
        return 0
    if start.has_snapshot:
        nnp.load_snapshot(trainer, _AS_BEFORE)
    if not args.quiet and (classes := trainer.updater.classes):
        print_result(nnp.class_legend(classes))
    try:
        trainer.run(show_loop_exception_msg=False)
    except KeyboardInterrupt:
        iteration = trainer.updater.iteration
        print_error("nnp train", f"stopped at iteration {iteration}; --resume goes on")
        return 128 + signal.SIGINT
    saved = trainer.get_extension("Results")
    why = f", at which {saved.key} was lowest: {saved.value:.6g}" if saved.key else ""
    epoch = f"epoch {saved.epoch}" if saved.epoch else "an earlier epoch"
    print_result(f"{Path(args.out, nnp.RESULTS)} holds {epoch}{why}")
    return 0
