# Build from the top of the checkout: docker build -f deploy/Dockerfile --target lungate .
FROM python:3.11-slim-bookworm AS wheel
COPY . /source
RUN pip wheel --no-deps --wheel-dir /wheel /source

# Triton, with Lungate beside it to build TensorRT plans. The Python bindings must match the image's TensorRT.
FROM nvcr.io/nvidia/tritonserver:26.09-py3 AS triton
RUN --mount=from=wheel,source=/wheel,target=/wheel \
    pip install --no-cache-dir --target /opt/lungate /wheel/*.whl cuda-bindings \
        "tensorrt-cu13-bindings==$(echo "$TRT_VERSION" | cut -d. -f1-3).*" \
    && ln -s tensorrt_bindings /opt/lungate/tensorrt \
    && printf '#!/bin/sh\nPYTHONPATH=/opt/lungate exec python3 -m lungate "$@"\n' > /usr/local/bin/lungate \
    && chmod +x /usr/local/bin/lungate
USER 10001:10001
ENTRYPOINT ["tritonserver"]

# The gateway, both fronts and the release commands. It has no PyTorch.
FROM python:3.11-slim-bookworm AS lungate
RUN --mount=from=wheel,source=/wheel,target=/wheel \
    pip install --no-cache-dir "$(echo /wheel/*.whl)[audit,pacs,web,tracing]" \
    && useradd --uid 10001 --user-group --create-home lungate \
    && install -d -o lungate -g lungate /models /state
USER 10001:10001
ENTRYPOINT ["lungate"]
CMD ["serve"]
