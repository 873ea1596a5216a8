# A job with one sink of each everyday kind. docs/reference.md lists every key.
name: orders
workspace: ../var/orders
timezone: Asia/Seoul

source:
  topics: [order-events]
  kafka:
    bootstrap.servers: ${KAFKA_BOOTSTRAP:-localhost:9092}
  format: json
  schema:
    event_id: string
    order_id: string
    account_id: string
    version: long
    status: string
    amount: decimal(18,2)
    occurred_at: timestamp
  where: status != 'TEST'
  required: [order_id, version]
  event_id: event_id
  rules:
    known_status: status in ('CREATED', 'PAID', 'SHIPPED', 'CANCELLED', 'DELETED')
  max_quarantined: 1%
  expectations: ../expectations/order_events.json

sinks:
  order_events:
    kind: events
    table: ../lake/order_events
  orders:
    kind: state
    table: ../lake/orders
    key: [order_id]
    watermark: [version]
    columns:
      order_id: order_id
      version: version
      status: status
      amount: amount
    on_insert: {created_at: current_timestamp()}
    on_update: {updated_at: current_timestamp()}
    delete_when: status = 'DELETED'
    metrics: {revenue: sum(amount)}
    expectations: {before: ../expectations/orders.json, after: ../expectations/orders.json}
  balances:
    kind: totals
    table: ../lake/balances
    of: order_events
    key: [account_id]
    sums: {balance: amount, events: 1}
