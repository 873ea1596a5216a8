name: shipments
workspace: var/shipments
source:
  topics: shipments
  kafka: client.properties
  schema: {order_id: string, city: string}
  event_id: order_id
sinks:
  shipments: {kind: events, table: lake/shipments}
