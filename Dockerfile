FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN scripts/build

# The same as scripts/image makes without Docker.
FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /src/target/release/kube-hush /usr/local/bin/kube-hush
ENV PATH=/usr/local/bin
# A number, because the kubelet cannot check runAsNonRoot against a name.
USER 65532:65532
ENTRYPOINT ["kube-hush"]
