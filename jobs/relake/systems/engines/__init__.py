"""Apache Spark, and the same PySpark code on Sail in this process."""
