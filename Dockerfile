# One image for the daemon, the UI and the service. docs/containers.md explains it.
ARG PYTHON_VERSION=3.14

FROM python:${PYTHON_VERSION}-slim AS build
ENV PATH=/opt/winnowrec/bin:$PATH PIP_NO_CACHE_DIR=1
RUN python -m venv /opt/winnowrec
# An index with torch's CPU build saves gigabytes. pip then keeps that build.
ARG TORCH_INDEX_URL=""
RUN if [ -n "$TORCH_INDEX_URL" ]; then pip install --index-url "$TORCH_INDEX_URL" torch torchvision; fi
WORKDIR /source
COPY . .
RUN pip install .

FROM python:${PYTHON_VERSION}-slim
# LightGBM needs OpenMP.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 winnowrec \
    && install -d -o winnowrec /shop
COPY --from=build /opt/winnowrec /opt/winnowrec
# With HOME in the working folder, encoders are downloaded once, and any user id can run it.
# torch asks for the user's name, which an id from outside does not have.
ENV PATH=/opt/winnowrec/bin:$PATH HOME=/shop/.home USER=winnowrec DAGSTER_HOME=/shop/.dagster
USER 1000
WORKDIR /shop
EXPOSE 8000
CMD ["winnowrec", "serve", "--host", "0.0.0.0", "--port", "8000"]
