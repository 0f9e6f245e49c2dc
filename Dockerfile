# A static binary on an empty image, run as a user who is not root.
#
#   docker build .    compiles it.
#   docker build --build-context files=DIRECTORY .    takes what config/stage-image.sh has put there, as releases and
#                                                     tests do, and skips the first two stages.
FROM rust:1.95-alpine AS build
RUN apk add --no-cache ca-certificates musl-dev
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin machine-preserver

FROM scratch AS files
ARG TARGETARCH
COPY --from=build /etc/ssl/certs/ca-certificates.crt /source/LICENSE /
COPY --from=build /source/target/release/machine-preserver /${TARGETARCH}/

FROM scratch
ARG TARGETARCH
LABEL org.opencontainers.image.title="machine-preserver" \
      org.opencontainers.image.licenses="Apache-2.0"
# For a kubeconfig whose API server has a public certificate.
COPY --from=files /ca-certificates.crt /etc/ssl/certs/
COPY --from=files /LICENSE /${TARGETARCH}/machine-preserver /
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/machine-preserver"]
