name: shop
source: exports
nodes:
  orders: {op: events, stream: orders, columns: {product: text, amount: "decimal(9,2)"}}
  total: {op: aggregate, input: orders, by: [product], set: {revenue: sum(amount)}}
tables:
  city: {key: [id]}
  customer:
    key: [id]
    references: {city_id: city}
    history: [tier, city_id]
    previous: [email]
    surrogate_key: customer_sk
    deletes: soft
  product: {key: [id], history: all, types: {weight: float}}
  reading: {key: [id], algorithm: fingerprint}
  revenue: {input: total, key: [product]}
