"""The entry point behind every command in bin/."""

import os
import sys

sys.path.insert(0, os.path.dirname(os.path.abspath(__file__)))

from lsf_double import client  # noqa: E402

sys.exit(client.main(sys.argv[1], sys.argv[2:]))
