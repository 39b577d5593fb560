# The five-table sales warehouse of Asikainen's "Topological sorting and the ETL process".
# The data is generated. Load the first night, then the second:
#
#   lockstep run examples/sales/plan.yaml
#   NIGHT=night2 lockstep run examples/sales/plan.yaml
name: sales
source: ${NIGHT:-night1}
warehouse: warehouse

tables:
  city:
    key: [id]

  product:
    key: [id]
    previous: [price] # the price before its last change, in previous_price
    deletes: soft # a product that leaves the range stays, with _deleted_at set

  customer:
    key: [id]
    references: {city_id: city}
    history: [tier, city_id] # a change of either opens a new version of the row
    surrogate_key: customer_sk

  sales_order:
    key: [id]
    references: {customer_id: customer, city_id: city}

  sales_order_detail:
    key: [order_id, line]
    references: {order_id: sales_order, product_id: product}
