"""``python -m chainerlite``."""

import sys

from chainerlite._cli import main

if __name__ == "__main__":
    sys.exit(main())
