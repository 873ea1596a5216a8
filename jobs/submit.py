"""The entry point for spark-submit, EMR and Dataproc, which want a file and not a command.

spark-submit [Spark's options] jobs/submit.py run JOB --from last-run
"""

from relake.cli import main

if __name__ == "__main__":
    main()
