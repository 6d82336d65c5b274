# Two images, each one static program and nothing else. From the project's root:
#
#   docker build -f deploy/Dockerfile --target webhook -t REGISTRY/mountguard-webhook:0.1.0 .
#   docker build -f deploy/Dockerfile --target sidecar -t REGISTRY/mountguard-sidecar:0.1.0 .
#
# `--build-context binaries=FOLDER` takes the programs from there instead of compiling them.

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN deploy/build-static /programs

FROM scratch AS binaries
COPY --from=build /programs/ /

FROM scratch AS webhook
COPY --from=binaries /mountguard-webhook /
USER 65532:65532
ENTRYPOINT ["/mountguard-webhook"]

FROM scratch AS sidecar
COPY --from=binaries /mountguard-sidecar /
# Injection replaces this with the driver's user.
USER 65532:65532
ENTRYPOINT ["/mountguard-sidecar"]
