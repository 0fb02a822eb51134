# The bridge, with the static runner beside it. It builds the sandbox image itself, at its first start.
# The context is the checkout. Only what the legacy builder knows is used here.

# The bridge links to the C library, so both must be the same release of Debian.
ARG DEBIAN_IMAGE=debian:bookworm-slim
ARG RUST_IMAGE=rust:1.95-slim-bookworm

FROM ${DEBIAN_IMAGE} AS base
# Curl is for the health check.
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ca-certificates curl \
 && rm -rf /var/lib/apt/lists/*
ENV GANGWAY_LISTEN=0.0.0.0:7420 GANGWAY_DATA_DIR=/var/lib/gangway LANG=C.UTF-8
# The bridge looks for gangway.toml and TOOLS.md in its working folder.
WORKDIR /etc/gangway
# It stays root, since whoever can use the engine's socket is root already, and the socket's group differs by host.
ENTRYPOINT ["gangway"]
CMD ["serve"]

# For a context that holds the two programs, already built. The legacy builder runs every stage above its target,
# so this one comes before the build, and names no file that a checkout lacks.
FROM base AS prebuilt
COPY . /usr/local/bin/

FROM ${RUST_IMAGE} AS build
# `debug` builds sooner and runs slower.
ARG PROFILE=release
WORKDIR /source
COPY . .
# The target folder goes in the same step, or each upgrade would leave gigabytes in the engine's cache.
RUN bash -c 'source deploy/build.bash && build_programs "$PROFILE"' \
 && install -D -t /programs "target/$PROFILE/gangway" "target/$PROFILE/gangway-runner" \
 && rm -rf target

FROM base
COPY --from=build /programs/ /usr/local/bin/
