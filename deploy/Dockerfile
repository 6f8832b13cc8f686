# From the checkout's root: docker build -f deploy/Dockerfile -t skill-league .
FROM python:3.11-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/league \
    && /opt/league/bin/pip install --no-cache-dir --prefer-binary --constraint constraints.txt .

FROM python:3.11-slim
RUN groupadd --gid 10001 league \
    && useradd --no-log-init --uid 10001 --gid league --home-dir /data --shell /usr/sbin/nologin league \
    && install -d -o league -g league -m 700 /data
COPY --from=build /opt/league /opt/league
ENV PATH=/opt/league/bin:$PATH PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
CMD ["league", "serve", "--host", "0.0.0.0", "--port", "8000", "--data-dir", "/data"]
