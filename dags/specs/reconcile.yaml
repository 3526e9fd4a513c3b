# Did yesterday's MySQL orders all arrive in the MaxCompute partition, with the same total?
datasets:
  - name: copy
    primary: true
    tables: [ods_orders]
    filter: dt = '$[yyyymmdd-1]'
    dataSource: {name: warehouse, envType: Prod}
  - name: shop
    tables: [orders]
    filter: "created_at >= '$[yyyy-mm-dd-1]' AND created_at < '$[yyyy-mm-dd]'"
    dataSource: {name: shop}

rules:
  - name: Every order arrived
    assertion: diff(row_count, shop.row_count) = 0
  - name: The totals agree
    assertion: diff(sum(amount), sum(shop.amount)) = 0
  - duplicate_count(order_no) = 0
