# Any image with Python 3.11 or later as python3, with pip and venv.
ARG BASE=python:3.12-slim-bookworm

FROM ${BASE} AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY core core
COPY certs certs
COPY webhook webhook
COPY controller controller
COPY plugin plugin
RUN python3 -m venv --without-pip /opt/raykueue \
    && python3 -m pip --python /opt/raykueue/bin/python install --no-cache-dir -c constraints.txt .

FROM ${BASE}
# A pip that the base's package manager owns cannot be removed this way, and stays.
RUN python3 -m pip uninstall --yes pip || true
COPY --from=build /opt/raykueue /opt/raykueue
ENV PATH=/opt/raykueue/bin:$PATH \
    PYTHONDONTWRITEBYTECODE=1 \
    RAYKUEUE_HOST=0.0.0.0
USER 65532:65532
EXPOSE 8080 9443
ENTRYPOINT ["raykueue-webhook"]
