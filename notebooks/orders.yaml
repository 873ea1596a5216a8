# The notebooks' job. `sample.py` copies it into a folder beside a recorded topic and its tables.
name: orders
workspace: workspace

source:
  topics: order-events
  dump: order-events.jsonl
  schema:
    event_id: string
    order_id: string
    account_id: string
    email: string
    version: long
    status: string
    amount: decimal(18,2)
  required: [order_id, version]
  rules:
    known_status: status in ('CREATED', 'PAID', 'SHIPPED', 'CANCELLED')
  mask: email

sinks:
  orders:
    kind: state
    table: lake/orders
    key: order_id
    watermark: version
    columns:
      order_id: order_id
      account_id: account_id
      email: email
      version: version
      status: status
      amount: amount
    metrics:
      revenue: sum(amount)
      orders: count(*)
