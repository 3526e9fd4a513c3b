datasets:
  - tables: [volumes]
    filter: "dt = '$[yyyymmdd-1]' AND shop = '${shop}'"
    dataSource: {name: shop, envType: Prod}
rules:
  - change 1 day ago percent for sum(n) between -30% and 30%
