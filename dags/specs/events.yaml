# A MaxCompute table partitioned by day and hour. Each run checks the hour that has just ended.
datasets:
  - type: Table
    tables: [ods_events]
    # Both keys shift by the hour, so that the midnight run names 23:00 of the day before.
    filter: dt=$[yyyymmdd-1/24]/hh=$[hh24-1/24]
    dataSource: {name: warehouse, envType: Prod}

rules:
  - row_count > 0
  - duplicate_count(event_id) = 0
  - missing_percent(user_id) < 5%
  - freshness(event_time) < 15m
  - assertion: change 1 day ago percent for row_count
    warn: when not between -30% and 30%
