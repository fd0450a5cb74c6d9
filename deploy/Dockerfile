# From the checkout's root: docker build -f deploy/Dockerfile -t hss .
FROM node:20-bookworm-slim AS cesium
WORKDIR /source
COPY package.json scripts/fetch-cesium ./
RUN mkdir viewer && ./fetch-cesium "viewer/cesium-$(node -p "require('./package.json').dependencies.cesium")"

FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml hatch_build.py package.json constraints.txt README.md ./
COPY hss_assets hss_assets
COPY --from=cesium /source/viewer hss_assets/server/viewer_files
RUN python -m venv /opt/hss && /opt/hss/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.11-slim-bookworm
# proj-data holds the datum grids. socat lets Compose reach the Dagster UI.
RUN apt-get update \
    && apt-get install -y --no-install-recommends proj-data socat tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home hss \
    && install -d -o hss -g hss /data
COPY --from=build /opt/hss /opt/hss
# AsyncSSH asks for the local user's name, which an id given with --user lacks.
ENV PATH=/opt/hss/bin:$PATH HSS_DATA=/data LOGNAME=hss
USER hss
WORKDIR /data
EXPOSE 8000
# hss must not be process 1, which the kernel does not kill when it loses a lock.
ENTRYPOINT ["tini", "--", "hss"]
CMD ["up"]
