ARG BUILD_IMAGE=docker.io/library/rust:1.100-bookworm
ARG RUNTIME_IMAGE=gcr.io/distroless/static-debian12:nonroot

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY src src
# Linked statically, so the runtime image needs no libc. Naming the target keeps that flag away from proc macros.
RUN RUSTFLAGS="-C target-feature=+crt-static" \
    cargo install --locked --path . --root /out --target "$(rustc --print host-tuple)"

# The bare binary: docker build --target binary --output DIR .
FROM scratch AS binary
COPY --from=build /out/bin/scaleguard /

FROM ${RUNTIME_IMAGE}
COPY --from=build /out/bin/scaleguard /scaleguard
# Numeric, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 10250 8080
ENTRYPOINT ["/scaleguard"]
CMD ["serve"]
