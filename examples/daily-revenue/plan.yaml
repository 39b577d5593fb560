# What each product earned on each day, in dollars. A line item counts once its order is complete.
# It is the example of Wilkinson, Simitsis, Castellanos and Dayal's paper on process models for ETL.
# generate.py made the data. Load the first night, then the second:
#
#   lockstep run examples/daily-revenue/plan.yaml --as-of 2025-03-07
#   EXPORTS=data/night2 lockstep run examples/daily-revenue/plan.yaml --as-of 2025-03-08
name: daily-revenue
source: ${EXPORTS:-data/night1}
warehouse: warehouse
objectives: {freshness: 7d, execution_window: 8h, tolerated_failures: 2}

flows:
  extract:
    nodes:
      orders:
        op: read
        schemata:
          output:
            order_id: integer
            status: text
            ship_address: text
            state: text
            currency: text
            ordered_on: date
            completed_on: date
      line_items:
        op: read
        schemata:
          output:
            order_id: integer
            line_no: integer
            product_no: integer
            quantity: integer
            unit_price: decimal(10,2)
            shipped_on: date
      rates:
        op: read
        schemata: {output: {day: date, currency: text, rate: "decimal(6,4)"}}
      sales_tax:
        op: read
        schemata: {output: {state: text, tax_rate: "decimal(5,4)"}}
      aliases:
        op: read
        schemata: {output: {alias_no: integer, product_no: integer}}

  fact:
    objectives: {mttr: 2min}
    nodes:
      completed: {op: filter, input: orders, where: "status = 'completed'"}
      external:
        op: filter
        input: completed
        where: ship_address is not null
        notes: [An order that is shipped nowhere is internal.]
      taxed:
        op: lookup
        input: [external, sales_tax]
        on: [state]
        take: [tax_rate]
        missing: "null"
        default: {tax_rate: 0}
        notes: [Only orders to the US have a state.]
      sold: {op: join, input: [line_items, taxed], on: [order_id]}
      timed: {op: date_diff, input: sold, from: ordered_on, to: shipped_on, as: days_to_ship}
      priced:
        op: function
        input: timed
        set: {amount: quantity * unit_price * (1 + tax_rate)}
      per_currency:
        op: aggregate
        input: priced
        by: [completed_on, product_no, currency]
        set:
          quantity: sum(quantity)
          amount: sum(amount)
          days_to_ship: sum(days_to_ship)
          lines: count(days_to_ship)
      in_dollars:
        op: currency
        input: [per_currency, rates]
        amount: amount
        currency: currency
        to: USD
        on: {completed_on: day}
        rate: rate
        as: revenue
    flows:
      keys:
        nodes:
          dated: {op: surrogate_key, input: in_dollars, table: calendar, on: {completed_on: day}}
          resolved:
            op: id_resolve
            input: [dated, aliases]
            table: product
            on: [product_no]
            alias: {from: alias_no, to: product_no}
            at: completed_on

  load:
    nodes:
      totals:
        op: rollup
        input: resolved
        by: [date_key, product_key]
        set:
          quantity_total: sum(quantity)
          revenue_total: round(sum(revenue), 2)
          time_avg: round(cast(sum(days_to_ship) as double) / sum(lines), 2)

tables:
  calendar: {key: [day], surrogate_key: date_key}
  product: {key: [product_no], history: [category], surrogate_key: product_key}
  daily_revenue: {input: totals, key: [date_key, product_key]}
