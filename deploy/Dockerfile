# From the checkout: docker build --file deploy/Dockerfile --tag dfr .
FROM python:3.14-slim

COPY pyproject.toml README.md LICENSE NOTICE /source/
COPY dfr /source/dfr
COPY dashboard /source/dashboard
COPY pipelines /source/pipelines

# With the face detector inside, the image needs no internet to run.
ENV DFR_MODELS=/opt/dfr-models
RUN pip install --no-cache-dir "/source[dashboard,s3]" && dfr models && rm -r /source

ENV HOME=/tmp
USER 65534:65534
CMD ["dfr", "--help"]
