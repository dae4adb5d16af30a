# From the top of the repository: docker build -f deploy/docker/Dockerfile -t ostraca .
FROM debian:12 AS build
COPY . /source
RUN /source/deploy/package.sh

FROM debian:12-slim
RUN --mount=from=build,source=/source/build,target=/built \
    apt-get update \
    && apt-get install -y --no-install-recommends /built/ostraca_*.deb \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o ostraca -g ostraca -m 0700 /etc/ostraca/keys
USER ostraca
WORKDIR /var/lib/ostraca
VOLUME /var/lib/ostraca
EXPOSE 27017
# One database by itself. Its first user is made from inside the container.
CMD ["ostraca-shard", "--dbpath", "data", "--bind_ip_all", "--auth"]
