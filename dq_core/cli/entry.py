"""Parses the command line, and turns errors into exit statuses."""

import argparse
import gc
import logging
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module
from io import TextIOWrapper
from typing import NoReturn, cast

from dq_core.engines.names import ENGINES
from dq_core.errors import Cancelled, RuleError, UsageError

_EPILOG = """exit status:
  0  nothing blocks
  1  a blocking rule failed
  2  a wrong spec or call
  3  a blocking rule could not be evaluated and none failed, or dq itself broke"""
_TIMES = "ISO 8601, yyyymmdd, yyyymmddhhmmss, or Unix seconds or milliseconds"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # argparse repeats what it did not understand, which may be a URL with a password.
        super().error(" ".join("<URL>" if "://" in word else word for word in message.split(" ")))


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals) or "://" in name:
        raise argparse.ArgumentTypeError("expected NAME=VALUE")
    return name, value


def _parser() -> _Parser:
    parser = _Parser(prog="dq", description="Runs data-quality specs.", epilog=_EPILOG)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    zone = _Parser(add_help=False)
    zone.add_argument("--timezone", metavar="ZONE", help="the business zone (default: this machine's)")
    sources = _Parser(add_help=False, parents=[zone])
    pairs = {"action": "append", "type": _pair, "default": []}
    sources.add_argument("--source", metavar="NAME=URL", help="a dataSource; or set DQ_SOURCE_<NAME>", **pairs)  # type: ignore[arg-type]
    sources.add_argument("--query-timeout", metavar="SECONDS", default="3600", help="for each query (default: 3600)")
    sources.add_argument("-v", "--verbose", action="store_true", help="log filters and SQL to standard error")
    variables = _Parser(add_help=False, parents=[sources])
    variables.add_argument("--var", metavar="NAME=VALUE", help="a value for ${NAME}", **pairs)  # type: ignore[arg-type]
    specs = _Parser(add_help=False, parents=[variables])
    specs.add_argument("specs", nargs="+", metavar="SPEC")
    store = _Parser(add_help=False)
    store.add_argument("--history", metavar="URL", help="the store, or none (default: DQ_HISTORY, or your data folder)")
    running = _Parser(add_help=False, parents=[specs, store])
    running.add_argument("--max-bytes", metavar="SIZE", help="refuse to read more on MaxCompute, such as 50GB")

    def command(name: str, summary: str, *parents: _Parser) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, parents=parents)

    run = command("run", "check the rows of one base time", running)
    run.add_argument("--at", required=True, metavar="TIME", help=f"the base time: {_TIMES}")
    run.add_argument("--format", choices=("table", "json", "html"), default="table")
    run.add_argument("--rows", action="store_true", help="in a table or JSON, also print collected offending rows")

    plan = command("plan", "print the SQL, without running it", specs)
    plan.add_argument("--at", required=True, metavar="TIME", help=f"the base time: {_TIMES}")
    plan.add_argument("--engine", choices=list(ENGINES), help="for datasets with no --source")
    plan.add_argument("--format", choices=("sql", "json"), default="sql")

    check = command("check", "find the mistakes in specs and templates", specs)
    check.add_argument("--at", metavar="TIME", help="the base time to render filters for (default: any)")
    check.add_argument("--engine", choices=list(ENGINES), help="whose rules apply to datasets with no --source")

    accepting = _Parser(add_help=False)
    accepting.add_argument("--by", metavar="NAME", help="who accepts (default: this account's name)")
    accept = command("accept", "take what a run found as the new normal", variables, store, accepting)
    accept.add_argument("specs", nargs="*", metavar="SPEC")
    accept.add_argument("--at", required=True, metavar="TIME", help=f"the run's base time: {_TIMES}")
    accept.add_argument(
        "--rule", action="append", default=[], metavar="NAME", help="only this rule; with no SPEC, a rule's printed id"
    )

    backfill = command("backfill", "run a range of base times", running, accepting)
    backfill.add_argument("--accept", action="store_true", help="take what rules over time find as normal")
    backfill.add_argument("--from", dest="start", required=True, metavar="TIME", help="the first base time")
    backfill.add_argument(
        "--to", dest="end", required=True, metavar="TIME", help="the last; a bare day includes all of it"
    )
    backfill.add_argument("--step", default="1d", help="between base times, such as 1h or 7d (default: 1d)")
    backfill.add_argument("--format", choices=("table", "json"), default="table")

    history = command("history", "list stored series, show their points, or prune old runs", store)
    history.add_argument("table", nargs="?", metavar="TABLE", help="show this table's points; or a series' id")
    history.add_argument("metric", nargs="?", metavar="METRIC", help="only metrics that hold this text")
    history.add_argument("--last", type=int, default=30, metavar="N", help="points a series (default: 30)")
    history.add_argument("--prune", metavar="AGE", help="delete the runs older than this, such as 90d; points stay")
    history.add_argument("--format", choices=("table", "json"), default="table")

    suggest = command("suggest", "profile a table's slice, and print a starter spec", sources)
    suggest.add_argument("table", metavar="TABLE")
    suggest.add_argument("--at", required=True, metavar="TIME", help=f"a base time whose slice is good: {_TIMES}")
    suggest.add_argument("--filter", help="the slice (default: guessed from partition keys or a time column)")

    command("schema", "print the JSON Schema of a spec, for editors")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    if getattr(arguments, "verbose", False):
        logging.basicConfig(format="%(message)s")
        logging.getLogger("dq_core").setLevel(logging.INFO)
    before = signal.signal(signal.SIGTERM, _terminate)
    try:
        status: int = import_module(f"dq_core.cli.{arguments.command}").main(arguments)
        sys.stdout.flush()
        return status
    except (UsageError, RuleError) as error:
        print(error, file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 3
    except (KeyboardInterrupt, Cancelled) as interruption:
        print("stopped before it finished.", file=sys.stderr)
        return 128 + (signal.SIGINT if isinstance(interruption, KeyboardInterrupt) else signal.SIGTERM)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except Exception as error:
        # Python's own status for this is 1, which here means bad data.
        print(_crash_report(error), file=sys.stderr)
        return 3
    finally:
        signal.signal(signal.SIGTERM, before)


def _crash_report(error: Exception) -> str:
    """Names the error and where it arose. Its text is left out, since it may hold a password or a row."""
    cause = f" ({error.strerror})" if isinstance(error, OSError) and error.strerror else ""
    frames = traceback.extract_tb(error.__traceback__)
    places = (f"  {frame.filename}:{frame.lineno} in {frame.name}" for frame in frames)
    return "\n".join([f"dq itself broke, and has no verdict: {type(error).__name__}{cause}", *places])


def script() -> int:
    """`dq` as a process of its own."""
    # Most objects here are modules' and live to the end: collecting among them is a fifth of a short run.
    gc.set_threshold(200_000)
    # Or pydantic reads every installed package's entry points, for plugins that have no business with a spec.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # Specs are UTF-8 whatever the locale, and so is what is printed of them.
    cast(TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8", errors="backslashreplace")
    status = main()
    gc.freeze()
    return status


def _terminate(*_: object) -> NoReturn:
    raise Cancelled
