name: orders
workspace: var/orders
source:
  topics: order-events
  kafka: client.properties
  consumer: group:orders   # the live job: ranges end where it has got to
  schema:
    event_id: string
    order_id: string
    version: long
    status: string
    amount: decimal(18,2)
  rules:
    known_status: status in ('CREATED', 'PAID', 'PACKED', 'SHIPPED')
sinks:
  order_events:
    kind: events
    table: lake/order_events
  orders:
    kind: state
    table: lake/orders
    key: order_id
    watermark: version
    metrics: {revenue: sum(amount)}
    expectations: {after: orders.json}
