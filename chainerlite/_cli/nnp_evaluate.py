"""``chainerlite nnp evaluate``: its options, and what it says."""

from __future__ import annotations

import argparse

from chainerlite._cli.nnp_predict import add_predicting, expect_to_write, opened
from chainerlite._cli.output import print_result


def add_parser(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "evaluate",
        help="score a classifier or a regressor on a dataset",
        description="Predicts every row of a dataset, and compares the results with its labels.",
    )
    add = parser.add_argument
    add("models", metavar="MODEL", nargs="+", help="a .nnp, or a network and its parameters")
    add("dataset", metavar="DATASET", help="a CSV file, or a folder of images for each class")
    add("--json", action="store_true", help="print one JSON object in place of the table")
    add("--confusion", metavar="FILE", help="draw the confusion matrix as a .png, .svg or .pdf")
    add("--label", metavar="COLUMN", help="the column of the true values; by default the model's")
    add("--task", choices=["classification", "regression"], help="by default the loss tells")
    add_predicting(parser)
    parser.set_defaults(nnp_work=work)


def work(args: argparse.Namespace) -> None:
    from chainerlite._io.figures import expect_picture
    from chainerlite.nnp import evaluate

    if args.confusion:
        expect_picture("--confusion", args.confusion)
        expect_to_write(args.confusion, args.models)
    scores = evaluate(*opened(args.models, args), args.dataset, args.label, args.task)
    if args.confusion:
        scores.draw(args.confusion)
    for line in [scores.as_json()] if args.json else scores.lines():
        print_result(line)
