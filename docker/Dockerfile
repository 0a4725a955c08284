# From the repository's root: docker build -f docker/Dockerfile -t dslash .
FROM rust:1.95-slim-bookworm AS build
RUN apt-get update \
    && apt-get install -y --no-install-recommends build-essential ca-certificates libssl-dev pkg-config
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target,sharing=locked \
    cargo build --locked --release && bash docker/rootfs.sh target/release/dslash /rootfs

FROM scratch
COPY --from=build /rootfs /
ENV PATH=/usr/bin DSLASH_HTTP=0.0.0.0:9464 SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt
USER 65532:65532
EXPOSE 9464
HEALTHCHECK --interval=5s --timeout=4s CMD ["dslash", "health"]
ENTRYPOINT ["dslash"]
CMD ["run", "/etc/dslash/job.toml"]
