FROM rust:1.100-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --bin cartd && strip target/release/cartd

FROM debian:bookworm-slim
# The certificates are for webhooks and JWKS, and curl is for the health check.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /src/target/release/cartd /usr/local/bin/cartd
USER 65532:65532
ENV CARTD_LISTEN=0.0.0.0:8080
EXPOSE 8080
ENTRYPOINT ["cartd"]
CMD ["serve"]
