datasets:
  - tables: orders
    filter: "dt = '$[yyyymmdd-1]'"
    dataSource: {name: shop, envType: Prod}
rules:
  # Each row's `day` is its dt as a number, so the value tells which rows were checked.
  - max(day) > 0
  - missing_count(amount) = 0
