# Every kind of value that a plan could hold in format 1. Its sources do not exist.
name: every
source: /exports
sources: {erp: "sqlite:/exports/erp.sqlite"}
warehouse: /tmp/format-1/warehouse
schedule: 0 2 * * * Europe/Paris
objectives: ["max(execution_window) < 8h"]
resources: {memory: 1GiB}
notes: [A note]
trace: ["rule: Revenue"]
flows:
  outer:
    objectives: {mttr: 2min}
    flows:
      inner:
        nodes:
          rates: {op: values, columns: {code: text, rate: "decimal(6,4)"}, rows: [[EUR, 1.1], [XXX, null]]}
          known:
            op: filter
            input: rates
            where: rate is not null
            layout: {x: 1, y: 2}
            schemata: {input: {code: text}, output: {code: null, rate: "decimal(6,4)"}}
tables:
  unknown: {input: known.rejected, key: [code], history: all}
  city:
    from: /exports/city-*.txt
    key: [id]
    format: csv
    delimiter: ";"
    encoding: windows-1252
    "null": NA
    date_format: "%d/%m/%Y"
    types: {area: "decimal(9,2)", founded: date}
    max_deletes: 10%
  customer:
    from: Kunden.xlsx
    sheet: Kunden
    text: true
    key: [id]
    ignore: [seen]
    tolerance: 0.5
    duplicates: latest by seen
    algorithm: merge
    references: {city_id: city}
    history: [tier]
    previous: [email]
    surrogate_key: customer_sk
    deletes: soft
    max_deletes: 7
    where: tier > 0
    allow_missing_columns: true
  item: {key: [id], record: item, version: 3}
  open_order: {source: erp, query: select * from orders, key: [id]}
