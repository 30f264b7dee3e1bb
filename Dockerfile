# One image for the code location, Dagster's webserver and daemon, the API, the workers and every run.
ARG PYTHON_IMAGE=python:3.11.14-slim-bookworm

FROM ${PYTHON_IMAGE} AS build
# uv takes torch from PyTorch's own index for this back end, which spares 3 GB of CUDA libraries.
# `default` takes it from the same index as all else.
ARG TORCH_BACKEND=cpu
ENV UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 VIRTUAL_ENV=/opt/venv
RUN pip install --no-cache-dir 'uv>=0.8,<1' && python -m venv --without-pip /opt/venv
WORKDIR /source
COPY pyproject.toml constraints.txt ./
RUN if [ "$TORCH_BACKEND" != default ]; then export UV_TORCH_BACKEND="$TORCH_BACKEND"; fi \
    && uv pip install --constraint constraints.txt --requirement pyproject.toml --extra celery
COPY README.md ./
COPY rag_ingest_dagster rag_ingest_dagster
RUN uv pip install --no-deps .

FROM ${PYTHON_IMAGE}
RUN apt-get update \
    && apt-get install -y --no-install-recommends tesseract-ocr tesseract-ocr-spa tesseract-ocr-ukr \
    && rm -rf /var/lib/apt/lists/*
# A new volume takes its owner from the folder that it covers.
RUN useradd --uid 10001 --create-home rag \
    && install -d -o rag -g rag /var/lib/rag /var/lib/rag/home /var/lib/rag/home/logs /var/lib/rag/models
COPY --from=build /opt/venv /opt/venv
COPY --chown=rag:rag deploy /opt/deploy
ENV PATH=/opt/venv/bin:$PATH
ENV RAG_HOME=/var/lib/rag/home
ENV RAG_CACHE_DIR=/var/lib/rag/models/prepared
ENV HF_HOME=/var/lib/rag/models/huggingface
ENV RAG_LOG_TO=stderr
ENV RAG_API_HOST=0.0.0.0
ENV DAGSTER_DISABLE_TELEMETRY=1
ENV OPENBLAS_NUM_THREADS=1
USER 10001
WORKDIR /opt/deploy
CMD ["rag-ingest", "serve"]
