# The server, and the pod of a run. Build on it to add your own toolchains.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --root /opt/shotclock --path crates/shotclock

FROM node:22-bookworm-slim
# npm's packages, separated by spaces. From version 12, npm runs their install scripts only if it is told to.
ARG AGENTS=@anthropic-ai/claude-code@2.1.358
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates git \
 && rm -rf /var/lib/apt/lists/* \
 && npm install --global --allow-scripts="$(echo $AGENTS | tr ' ' ,)" $AGENTS \
 && npm cache clean --force \
 && install --directory --owner 1000 --group 1000 /var/lib/shotclock
COPY --from=build /opt/shotclock/bin/shotclock /usr/local/bin/
ENV SHOTCLOCK_HOME=/var/lib/shotclock
USER 1000:1000
ENTRYPOINT ["shotclock"]
CMD ["serve", "--listen", "0.0.0.0:7410"]
