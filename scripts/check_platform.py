"""Says why the service cannot be installed with this Python. Old versions must parse this file."""

import platform
import sys

if tuple(map(int, platform.python_version_tuple()[:2])) < (3, 11):
    sys.exit(
        "manyarms needs Python 3.11 or later, and this is "
        + platform.python_version()
        + ". Name a newer one, as in: make serve PYTHON=python3.13"
    )
if (platform.system(), platform.machine()) == ("Darwin", "x86_64"):
    sys.exit(
        "manyarms needs the cryptography package, which has no wheels for Intel Macs. Use Docker "
        "(see docs/operations.md), or on Apple silicon a Python that is built for arm64."
    )
