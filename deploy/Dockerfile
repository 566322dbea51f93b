# From the top of the repository: docker build -f deploy/Dockerfile -t turngate .
# podman and buildah need `--format docker` to keep the health check.

# The same Debian release as below, because the binary needs this C library or a newer one.
FROM rust:1.95-slim-bookworm AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY crates crates
# Not built, but cargo reads every member of the workspace.
COPY tests tests
# `turngate service` has these compiled in.
COPY deploy/turngate.service deploy/turngate.sysusers deploy/
RUN cargo build --release --locked -p turngate

# Node.js and Python are only for MCP servers.
FROM node:24-bookworm-slim AS base
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates python3 tini tzdata \
    && rm -rf /var/lib/apt/lists/*

# A stage of its own keeps pip out of the image.
FROM base AS uv
RUN apt-get update \
    && apt-get install -y --no-install-recommends python3-pip \
    && pip install --no-cache-dir --only-binary :all: --target /uv uv==0.14.0

FROM base
# The id is fixed so that a volume outlasts the image, and high so that it owns no file of the host's.
# npx and uvx download into the home folder, so that lies in the volume too.
RUN groupadd --gid 10001 turngate \
    && useradd --uid 10001 --gid turngate --home-dir /var/lib/turngate/home --shell /usr/sbin/nologin turngate \
    && install -d -m700 -o turngate -g turngate /var/lib/turngate /var/lib/turngate/home \
    && install -d /etc/turngate
# The gateway hides its environment from the servers. tini has the same secrets, and is hidden if it is unreadable.
RUN chmod 711 /usr/bin/tini
COPY --from=uv /uv/bin/uv /uv/bin/uvx /usr/local/bin/
COPY --from=build /src/target/release/turngate /usr/local/bin/
COPY --chmod=644 config.example.yaml /etc/turngate/config.yaml

USER 10001:10001
ENV HOME=/var/lib/turngate/home
WORKDIR /var/lib/turngate/home
VOLUME /var/lib/turngate

# /healthz needs `http.listen`, and `status` exits with 0 even for an unhealthy gateway.
HEALTHCHECK --interval=30s --timeout=10s --start-period=30s \
    CMD turngate status --json --config /etc/turngate/config.yaml | grep -q '"healthy": *true'

# tini reaps the processes that MCP servers leave behind.
ENTRYPOINT ["tini", "--", "turngate"]
# Without --config, a file in the home folder would win, and servers can write there.
CMD ["run", "--config", "/etc/turngate/config.yaml"]
