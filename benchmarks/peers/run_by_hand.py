"""Hand-written SQL: one scan, nothing that the schema settles, and where it helps a range of the primary key."""

from functools import cache

import pymysql
from job import JOB, SERVER, listed, own_query, report

OWN_QUERY = ("diff", "groups_under")


def value_sql(rule):
    metric, column, where = rule["metric"], rule["column"], rule["where"]
    value = f"CASE WHEN {where} THEN {column or 1} END" if where else column or "*"
    rows = f"COUNT(CASE WHEN {where} THEN 1 END)" if where else "COUNT(*)"
    if (metric.startswith("missing") and column in JOB["not_null"]) or (metric, column) == (
        "duplicate_count",
        JOB["key"],
    ):
        return "0"
    if metric == "invalid_count":
        valid = f"IN ({listed(rule['values'])})" if rule["values"] else f"REGEXP '{rule['regex']}'"
        return f"SUM(NOT BINARY {column} {valid})"
    return {
        "row_count": rows,
        "missing_count": f"{rows} - COUNT({value})",
        "missing_percent": f"1 - COUNT({value}) * 1e0 / {rows}",
        "duplicate_count": f"COUNT({value}) - COUNT(DISTINCT {value})",
    }.get(metric, f"{metric}({value})")


@cache
def connection():
    return pymysql.connect(**SERVER, ssl_disabled=True)


@cache
def by_day():
    hull = f"{JOB['filters'][0].partition(' AND ')[0]} AND {JOB['filters'][-1].partition(' AND ')[2]}"
    rows = fetch(f"SELECT {values} FROM {JOB['table']} WHERE {hull} GROUP BY DATE(created_at)")
    return dict(zip(JOB["filters"], rows, strict=True))


def fetch(sql):
    with connection().cursor() as cursor:
        cursor.execute(sql)
        return cursor.fetchall()


def measure(where):
    table, narrowed = JOB["table"], where
    if JOB["way"] == "key range":
        [(low, high)] = fetch(f"SELECT MIN(id), MAX(id) FROM {table} WHERE {where}")
        table, narrowed = f"{table} FORCE INDEX (PRIMARY)", f"id BETWEEN {low} AND {high} AND {where}"
    shared = iter(fetch(f"SELECT {values} FROM {table} WHERE {narrowed}")[0])
    return [
        fetch(own_query(rule, where if rule["other"] else narrowed))[0][0]
        if rule["metric"] in OWN_QUERY
        else next(shared)
        for rule in JOB["rules"]
    ]


values = ", ".join(value_sql(rule) for rule in JOB["rules"] if rule["metric"] not in OWN_QUERY)
report((lambda where: by_day()[where]) if JOB["way"] == "by day" else measure)
