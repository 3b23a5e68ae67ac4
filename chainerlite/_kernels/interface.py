"""The number that ties a build of the C kernels to their sources. setup.py runs this file too."""

import zlib
from pathlib import Path


def interface_number() -> int:
    """Returns a checksum of the C sources, which fits a C ``long`` on any system."""
    sources = sorted(Path(__file__).with_name("csrc").glob("[a-z]*.[ch]"))
    return zlib.crc32(b"".join([path.read_bytes() for path in sources])) >> 1
