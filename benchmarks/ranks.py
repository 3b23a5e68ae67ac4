"""Times a training step of resnet on several ranks, beside one process that has the whole batch.

The method and the current figures are in docs/performance.md.
"""

import argparse
import json
import math
import statistics
import sys
import time
from pathlib import Path

import common
import workloads_chainer as workloads
from compare import execute, format_time

WARM_UP = 3


def measure(ranks: int, batch: int, steps: int) -> None:
    """Runs on every rank. One rank is a plain process, with no communicator to slow it."""
    workloads.prepare("chainerlite", -1)
    F, distributed = workloads.module("functions"), workloads.module("distributed")
    model, optimizer, rank = workloads.make_resnet(), workloads.momentum_sgd(), 0
    if ranks > 1:
        comm = distributed.create_communicator()
        optimizer, rank = distributed.create_multi_node_optimizer(optimizer, comm), comm.rank
        assert comm.size == ranks, "mpiexec and mpi4py belong to different MPIs"
    optimizer.setup(model)
    x, t = (array[rank::ranks].copy() for array in common.batch(batch, 3, 32, 32))
    losses, times = [], []

    def compute_loss() -> object:
        loss = F.softmax_cross_entropy(model(x), t)
        losses.append(float(loss.array))
        return loss

    for _ in range(WARM_UP + steps):
        start = time.perf_counter()  # the wall clock includes the wait for the other ranks
        optimizer.update(compute_loss)
        times.append(time.perf_counter() - start)
    loss = losses[WARM_UP] if ranks == 1 else comm.allreduce_obj(losses[WARM_UP]) / ranks
    if rank == 0:
        record = {"name": "step", "seconds": statistics.median(times[WARM_UP:]), "loss": loss}
        print("RESULT", json.dumps(record), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--batch", type=int, default=64, help="of all the ranks together")
    parser.add_argument("--steps", type=int, default=50, help="per round")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--mpiexec", default=str(Path(sys.executable).with_name("mpiexec")))
    parser.add_argument("--side", type=int, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.ranks < 2 or args.batch % args.ranks or min(args.batch, args.steps, args.rounds) < 1:
        parser.error("needs 2 or more --ranks that divide --batch, and --steps and --rounds from 1")
    if args.side:
        measure(args.side, args.batch, args.steps)
        return
    script = [sys.executable, __file__, *sys.argv[1:], "--side"]
    launchers = {1: [], args.ranks: [args.mpiexec, "-n", str(args.ranks)]}
    results: dict[int, list[dict]] = {ranks: [] for ranks in launchers}
    for ranks, launcher in list(launchers.items()) * args.rounds:
        records, reason = execute([*launcher, *script, str(ranks)], threads=1)
        if "step" not in records:
            sys.exit(f"{ranks} ranks: {reason}")
        results[ranks].append(records["step"])
    best = {ranks: min(rounds, key=lambda r: r["seconds"]) for ranks, rounds in results.items()}
    print("| ranks | batch on each | step | speed | loss |")
    for ranks, record in best.items():
        step, speed = format_time(record["seconds"]), best[1]["seconds"] / record["seconds"]
        print(f"| {ranks} | {args.batch // ranks} | {step} | {speed:.2f}x | {record['loss']:.4f} |")
    # Not to rounding, as each rank normalizes its own part of the batch.
    if not math.isclose(best[1]["loss"], best[args.ranks]["loss"], rel_tol=2e-2):
        sys.exit("the losses differ, so the two sides did not do the same work")


if __name__ == "__main__":
    main()
