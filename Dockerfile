# A static binary on an empty image, run as a user who is not root.
FROM rust:1.95-alpine AS build
RUN apk add --no-cache ca-certificates musl-dev
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin machine-preserver

FROM scratch
LABEL org.opencontainers.image.title="machine-preserver" \
      org.opencontainers.image.licenses="Apache-2.0"
# For a kubeconfig whose API server has a public certificate.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /source/LICENSE /source/target/release/machine-preserver /
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/machine-preserver"]
