# docker build -t relake .
# docker run --rm relake demo
FROM python:3.14-slim-trixie

# Debian keeps only the newest build of a package, so a pinned one would stop installing.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends openjdk-25-jre-headless procps tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 10001 relake \
    && install -d -o relake /opt/relake

COPY pyproject.toml README.md LICENSE /src/
COPY jobs /src/jobs
RUN pip install --no-cache-dir "/src[lineage,msk]" && rm -rf /src

USER 10001
WORKDIR /home/relake
ENV RELAKE_CACHE=/opt/relake
# `--build-arg JARS=--s3` adds what the spark engine needs for s3:// tables.
ARG JARS=""
RUN relake jars ${JARS}

ENTRYPOINT ["tini", "--", "relake"]
CMD ["--help"]
