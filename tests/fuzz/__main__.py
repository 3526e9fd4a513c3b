"""A long run of one fuzzer: python -m tests.fuzz TARGET SECONDS"""

import os
import random
import sys
import time
from contextlib import ExitStack, closing

from tests.fuzz.targets import fuzz
from tests.support.backends import MySql
from tests.support.servers import mariadb

target, seconds = sys.argv[1], float(sys.argv[2])
seed = random.randrange(10**9)
with ExitStack() as stack:
    url = os.environ.get("DQ_TEST_MYSQL") or stack.enter_context(mariadb()).url
    deadline = time.monotonic() + seconds
    server = stack.enter_context(closing(MySql(url)))
    tried, accepted, findings = fuzz(target, server, random.Random(seed), lambda _: time.monotonic() < deadline)
print(f"{target}, seed {seed}: {tried:,} inputs, {accepted:,} accepted, {len(findings)} findings")
for where, given in findings.items():
    print(f"  {where}: {given!r:.700}")
sys.exit(bool(findings))
