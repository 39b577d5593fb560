# What the business asks for. `lockstep convert requirements.yaml model.bpmn` draws it.
name: daily-revenue
source: data/night1
warehouse: warehouse
service_levels: {freshness: 7d, execution_window: 8h, tolerated_failures: 2}

processes:
  Order to revenue: [Shopping, Checkout, Delivery]

events:
  Order complete:
    raised_by: Delivery
    from: orders
    with: {line_items: [order_id]}
    key: [order_id, line_no]

dimensions:
  calendar: {key: [day], surrogate_key: date_key}
  product: {key: [product_no], history: [category], surrogate_key: product_key}

views:
  DailyRevenue:
    event: Order complete
    service_levels: {mttr: 2min}
    rules:
      Completed orders only:
        keep: status = 'completed'
      No internal orders:
        drop: ship_address is null
        notes: An order that is shipped nowhere is internal.
      US sales tax:
        op: lkupTable
        using: sales_tax
        on: [state]
        take: [tax_rate]
        default: {tax_rate: 0}
      Price with tax:
        set: {amount: quantity * unit_price * (1 + tax_rate)}
      EU revenue in dollars:
        op: currCvt
        using: rates
        amount: amount
        currency: currency
        to: USD
        on: {completed_on: day}
        rate: rate
        as: revenue
      Time to ship:
        {op: dateDiff, from: ordered_on, to: shipped_on, as: days_to_ship}
      Day of sale:
        {op: surrogate_key, table: calendar, on: {completed_on: day}}
      Product identity:
        op: idResolve
        using: aliases
        table: product
        on: [product_no]
        alias: {from: alias_no, to: product_no}
        at: completed_on
    by: [date_key, product_key]
    measures:
      quantity_total: sum(quantity)
      revenue_total: round(sum(revenue), 2)
      time_avg: round(avg(days_to_ship), 2)
