"""What a local Spark needs to reach S3, set from the variables that the other libraries read."""

import os

from relake.systems.java import jars, pyspark_jars

FILE_SYSTEM = "spark.hadoop.fs.s3a"
CREDENTIALS = "software.amazon.awssdk.auth.credentials.DefaultCredentialsProvider"
"""Hadoop's own chain knows neither profiles nor a pod's web identity."""


def on_s3(location: str) -> bool:
    return location.startswith(("s3://", "s3a://"))


def s3_jars() -> list[str]:
    hadoop = next(pyspark_jars().glob("hadoop-client-api-*.jar")).stem.rpartition("-")[2]
    return sorted(map(str, jars("S3", [f"org.apache.hadoop:hadoop-aws:{hadoop}"]).iterdir()))


def s3_settings() -> dict[str, str]:
    endpoint = os.environ.get("AWS_ENDPOINT_URL")
    region = os.environ.get("AWS_REGION") or (endpoint and "us-east-1")
    settings = {
        "aws.credentials.provider": CREDENTIALS,
        "endpoint": endpoint,
        "endpoint.region": region,
        "path.style.access": endpoint and "true",
    }
    return {f"{FILE_SYSTEM}.{key}": value for key, value in settings.items() if value}
