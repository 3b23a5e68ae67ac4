"""Rewrites the pin, unless that would drop a promise."""

import argparse
import sys
from pathlib import Path

from tests.api.comparing import breaks, parsed, written
from tests.api.describing import describe

parser = argparse.ArgumentParser("python -m tests.api", description=__doc__)
parser.add_argument("--pin", type=Path, default=Path(__file__).with_name("pin.txt"))
parser.add_argument("--force", action="store_true", help="for names that were never released")
args = parser.parse_args()

now = describe()
if not args.force and (broken := breaks(parsed(args.pin.read_text(encoding="utf-8")), now)):
    advice = "Restore them. If they were never released, run: python -m tests.api --force"
    sys.exit("\n".join(["These changes break programs:", *broken, advice]))
args.pin.write_text(written(now), encoding="utf-8", newline="\n")
