# A Databricks Asset Bundle job that runs the wheel every hour.
# It has not been run on Databricks. The tests run its parameters through its entry point.
resources:
  jobs:
    relake_orders:
      name: relake-orders
      max_concurrent_runs: 1
      schedule: {quartz_cron_expression: "0 0 * * * ?", timezone_id: UTC}
      tasks:
        - task_key: replay
          existing_cluster_id: ${var.cluster_id} # a runtime with Spark 4.2 and Python 3.14
          libraries:
            - whl: /Volumes/main/ops/relake/relake-0.1.0-py3-none-any.whl
          max_retries: 5
          python_wheel_task:
            package_name: relake
            entry_point: relake
            parameters:
              - run
              - /Volumes/main/ops/relake/orders.yaml
              - --from=last-run
              - --run-id={{job.run_id}}

variables:
  cluster_id:
    description: The cluster to run on.
