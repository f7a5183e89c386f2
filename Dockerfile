FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --bin kube-hush

# The C library of the same Debian release, and no shell.
FROM gcr.io/distroless/cc-debian12
COPY --from=build /src/target/release/kube-hush /usr/local/bin/kube-hush
ENV PATH=/usr/local/bin
# A number, because the kubelet cannot check runAsNonRoot against a name.
USER 65532:65532
ENTRYPOINT ["kube-hush"]
