"""`python -m dq_core`, which is `dq`."""

import sys

from dq_core.cli import script

sys.exit(script())
