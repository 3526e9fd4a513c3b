- datasets: {tables: [broken, accepted, repaired], filter: "dt = '$[yyyymmdd]'", dataSource: {name: db}}
  rules:
    - change 1 day ago percent for sum(n) between -30% and 30%
    - change 7 days ago percent for sum(n) between -30% and 30%
    - change avg last 7 days percent for sum(n, group_by=g) between -30% and 30%
    - anomaly detection for max(n)
    - new_values(code) = 0
- datasets: {tables: [whole_broken, whole_accepted, whole_repaired], dataSource: {name: db}}
  rules:
    - change 1 day ago percent for sum(n) between -30% and 30%
    - change 7 days ago percent for sum(n) between -30% and 30%
    - {assertion: change for schema, fail: when any changes}
