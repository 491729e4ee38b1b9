# SPDX-License-Identifier: BSD-3-Clause
# From the top of the source:
#
#   docker build -f packaging/Dockerfile --build-arg CUDA_VERSION=12.9 -t tutti .
#   docker build -f packaging/Dockerfile --target packages --output release .

FROM --platform=$BUILDPLATFORM mambaorg/micromamba:2.9.0 AS micromamba

# Debian 14 is the first with GCC 16. What it builds needs only glibc 2.28.
FROM --platform=$BUILDPLATFORM debian:forky AS build
# x86_64, sbsa or ppc64le. Empty means the builder's own.
ARG REPO_ARCH=
COPY --from=micromamba /bin/micromamba /usr/local/bin/micromamba
COPY . /src
RUN /src/packaging/prepare "${REPO_ARCH:-native}"

# A version, or "none". For the others, empty means the default.
ARG CUDA_VERSION=13.0
ARG NVCC_GENCODE=
ARG MAX_IB_DEVS=
ARG TEST=
RUN /src/packaging/build --arch "${REPO_ARCH:-native}" --cuda "$CUDA_VERSION" \
    --gencode "$NVCC_GENCODE" --max-ib-devs "$MAX_IB_DEVS" ${TEST:+--test} --out /release

FROM scratch AS packages
COPY --from=build /release /

FROM debian:12 AS runtime
COPY --from=build /release/*.deb /tmp/debs/
RUN apt-get update && apt-get install -y /tmp/debs/*.deb && rm -r /tmp/debs /var/lib/apt/lists/*
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
CMD ["tutti", "bench"]
