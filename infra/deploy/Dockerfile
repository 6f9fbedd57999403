# From the repository's root: docker build -f infra/deploy/Dockerfile -t holdgate .
FROM python:3.11-bookworm AS build
COPY . /source
RUN python -m venv /opt/holdgate \
    && /opt/holdgate/bin/pip install --no-cache-dir --constraint /source/constraints.txt '/source[aws,google]'

FROM python:3.11-slim-bookworm
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --create-home holdgate \
    && install -d -o holdgate -g holdgate -m 0700 /data /keys
COPY --from=build /opt/holdgate /opt/holdgate
ENV PATH=/opt/holdgate/bin:$PATH
ENV HOLDGATE_DATA_DIR=/data
ENV HOLDGATE_HOST=0.0.0.0
USER 10001
WORKDIR /data
EXPOSE 8451 8452
ENTRYPOINT ["holdgate"]
CMD ["up"]
