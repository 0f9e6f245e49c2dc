# A static binary on an empty image, run as a user who is not root. config/stage-image.sh prepares the context:
#
#   config/stage-image.sh target/image BINARY && docker build --tag machine-preserver target/image
FROM scratch
ARG TARGETARCH
LABEL org.opencontainers.image.title="machine-preserver" \
      org.opencontainers.image.licenses="Apache-2.0"
# For a kubeconfig whose API server has a public certificate.
COPY ca-certificates.crt /etc/ssl/certs/
COPY LICENSE ${TARGETARCH}/machine-preserver /
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/machine-preserver"]
