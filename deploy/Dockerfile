# Build from the top of the checkout: docker build -f deploy/Dockerfile --target lungate .
FROM python:3.14 AS wheel
COPY . /source
# highdicom needs pyjpegls, which has no build for this Python, and only this stage has a compiler.
RUN pip wheel --no-deps --wheel-dir /wheel /source && pip wheel --no-deps --wheel-dir /wheel/compiled pyjpegls

# Triton, with Lungate beside it to build TensorRT plans. The image's own Python is too old for Lungate, so uv brings
# another. TensorRT's Python bindings must match the image's TensorRT.
FROM nvcr.io/nvidia/tritonserver:26.09-py3 AS triton
RUN --mount=from=wheel,source=/wheel,target=/wheel \
    pip install --no-cache-dir --target /tmp/uv uv \
    && UV_PYTHON_INSTALL_DIR=/opt/python /tmp/uv/bin/uv venv --python 3.14 /opt/lungate \
    && /tmp/uv/bin/uv pip install --no-cache --python /opt/lungate /wheel/*.whl cuda-bindings \
        "tensorrt-cu13-bindings==$(echo "$TRT_VERSION" | cut -d. -f1-3).*" \
    && ln -s tensorrt_bindings /opt/lungate/lib/python3.14/site-packages/tensorrt \
    && ln -s /opt/lungate/bin/lungate /usr/local/bin/lungate \
    && rm -r /tmp/uv
USER 10001:10001
ENTRYPOINT ["tritonserver"]

# The gateway, both fronts and the release commands. It has no PyTorch.
FROM python:3.14-slim AS lungate
RUN --mount=from=wheel,source=/wheel,target=/wheel \
    pip install --no-cache-dir --find-links /wheel/compiled "$(echo /wheel/*.whl)[audit,pacs,web,tracing]" \
    && useradd --uid 10001 --user-group --create-home lungate \
    && install -d -o lungate -g lungate /models /state
USER 10001:10001
ENTRYPOINT ["lungate"]
CMD ["serve"]
