"""`dq schema`."""

from argparse import Namespace

from dq_core.cli import exit_statuses
from dq_core.cli.common import print_json
from dq_core.spec.json_schema import json_schema


def main(_arguments: Namespace) -> int:
    print_json(json_schema(), for_people=True)
    return exit_statuses.OK
