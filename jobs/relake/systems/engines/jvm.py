"""The options of a JVM that runs Spark on this machine for one job."""

from pathlib import Path

JAVA_OPTIONS = (
    "-Duser.timezone=UTC",
    "-XX:+UseParallelGC",
    # A heap and a metaspace that start small are collected whole at each step of their growth.
    "-XX:InitialRAMPercentage=25",
    "-XX:MetaspaceSize=512m",
    # The optimising compiler would take as long over Spark's planner as a short job does over its
    # rows. The file keeps it to the code that runs for each row or byte.
    "-XX:+UnlockDiagnosticVMOptions",
    f"-XX:CompilerDirectivesFile={Path(__file__).with_name('hot_code.json')}",
)
