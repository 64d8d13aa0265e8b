FROM python:3.12-slim-bookworm AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY core core
COPY certs certs
COPY webhook webhook
COPY controller controller
COPY plugin plugin
RUN python -m venv --without-pip /opt/raykueue \
    && python -m pip --python /opt/raykueue/bin/python install --no-cache-dir -c constraints.txt .

FROM python:3.12-slim-bookworm
RUN python -m pip uninstall --yes pip
COPY --from=build /opt/raykueue /opt/raykueue
ENV PATH=/opt/raykueue/bin:$PATH \
    PYTHONDONTWRITEBYTECODE=1 \
    RAYKUEUE_HOST=0.0.0.0
USER 65532:65532
EXPOSE 9443
ENTRYPOINT ["raykueue-webhook"]
