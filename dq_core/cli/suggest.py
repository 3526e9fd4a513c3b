"""`dq suggest`."""

from argparse import Namespace
from contextlib import closing
from functools import partial

from dq_core import api
from dq_core.arguments import base_time, read_timeout
from dq_core.cli.common import zone_for
from dq_core.engines.base import Settings
from dq_core.engines.sources import open_session
from dq_core.errors import Mistake, UsageError
from dq_core.filters.variables import Scope
from dq_core.source_names import Urls
from dq_core.spec.model import SourceName
from dq_core.sql.tables import TableName
from dq_core.suggest.starter import starter_spec


def main(arguments: Namespace) -> int:
    base, given = base_time(arguments.at, zone_for(arguments, arguments.at)), dict(arguments.source)
    urls = Urls(given)
    names = list(given) or urls.names_in_environment()
    if len(names) != 1:
        raise UsageError("dq suggest needs one source: --source NAME=URL, or a single DQ_SOURCE_<NAME>.")
    try:
        name = TableName.parse(Scope(base, {}).fill(arguments.table)[0])
    except Mistake as mistake:
        raise UsageError(str(mistake)) from None
    settings = Settings(base, read_timeout(arguments.query_timeout))
    with closing(open_session(urls.require(SourceName(names[0])), settings)) as session:
        table = session.describe(name)
    dataset = {"tables": [arguments.table], "dataSource": {"name": names[0]}}
    dataset |= {"filter": arguments.filter} if arguments.filter else {}
    run = partial(api.run, at=base, sources=given, history=False, query_timeout=arguments.query_timeout)
    print(starter_spec(table, dataset, base, run))
    return 0
