#!/bin/sh
# Runs relake on a Spark cluster, shipping the package to the executors:
#
#   conf/spark-submit.sh run s3://lake/jobs/orders.yaml --from last-run
#
# The master and Delta's jars come from the cluster's spark-defaults.conf. The nodes need relake's
# libraries; to ship those too, remove --no-deps and build on the nodes' system and Python.
# The tests run this script on a standalone cluster. It has not been run on YARN or Kubernetes.
set -eu
project=$(cd "$(dirname "$0")/.." && pwd)
build=$(mktemp -d)
trap 'rm -rf "$build"' EXIT

"${PYSPARK_PYTHON:-python3}" -m pip install --quiet --no-deps --target "$build/site" "$project" >&2
tar -czf "$build/relake.tar.gz" -C "$build/site" .

PYTHONPATH="$build/site" spark-submit \
  --archives "$build/relake.tar.gz#relake-site" \
  --conf spark.executorEnv.PYTHONPATH=relake-site \
  "$project/jobs/submit.py" "$@"
