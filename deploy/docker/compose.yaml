# A router, three config servers and two shards of three members, with access control:
#
#   OSTRACA_PASSWORD=... docker compose -f deploy/docker/compose.yaml up --build --detach
#   mongosh mongodb://127.0.0.1:27017/ --username admin
name: ostraca

x-node: &node
  image: ostraca
  pull_policy: never
  restart: unless-stopped
  stop_grace_period: 40s
  ulimits: { nofile: 65536 }
  depends_on:
    key: { condition: service_completed_successfully }

x-config-server: &config-server
  <<: *node
  command: >
    ostraca-configsvr --replSet cfg --dbpath data --cacheSizeGB 0.25
    --bind_ip_all --keyFile /etc/ostraca/keys/cluster.key

x-shard0: &shard0
  <<: *node
  command: >
    ostraca-shard --shardsvr --replSet shard0 --dbpath data --cacheSizeGB ${OSTRACA_CACHE_GB:-0.5}
    --bind_ip_all --keyFile /etc/ostraca/keys/cluster.key

x-shard1: &shard1
  <<: *node
  command: >
    ostraca-shard --shardsvr --replSet shard1 --dbpath data --cacheSizeGB ${OSTRACA_CACHE_GB:-0.5}
    --bind_ip_all --keyFile /etc/ostraca/keys/cluster.key

x-keys: &keys keys:/etc/ostraca/keys:ro

services:
  # Builds the image, and makes the nodes' key if there is none.
  key:
    image: ostraca
    pull_policy: build
    build: { context: ../.., dockerfile: deploy/docker/Dockerfile }
    working_dir: /etc/ostraca/keys
    command: [sh, -c, "[ -s cluster.key ] || (umask 077; head -c 48 /dev/urandom | base64 > cluster.key)"]
    volumes: ["keys:/etc/ostraca/keys"]

  cfg-0: { <<: *config-server, volumes: [*keys, "cfg-0:/var/lib/ostraca"] }
  cfg-1: { <<: *config-server, volumes: [*keys, "cfg-1:/var/lib/ostraca"] }
  cfg-2: { <<: *config-server, volumes: [*keys, "cfg-2:/var/lib/ostraca"] }
  shard0-0: { <<: *shard0, volumes: [*keys, "shard0-0:/var/lib/ostraca"] }
  shard0-1: { <<: *shard0, volumes: [*keys, "shard0-1:/var/lib/ostraca"] }
  shard0-2: { <<: *shard0, volumes: [*keys, "shard0-2:/var/lib/ostraca"] }
  shard1-0: { <<: *shard1, volumes: [*keys, "shard1-0:/var/lib/ostraca"] }
  shard1-1: { <<: *shard1, volumes: [*keys, "shard1-1:/var/lib/ostraca"] }
  shard1-2: { <<: *shard1, volumes: [*keys, "shard1-2:/var/lib/ostraca"] }

  router:
    <<: *node
    command: >
      ostraca-router --configdb cfg/cfg-0:27019,cfg-1:27019,cfg-2:27019 --httpPort 28017
      --bind_ip_all --keyFile /etc/ostraca/keys/cluster.key
    volumes: [*keys]
    ports: ["127.0.0.1:27017:27017", "127.0.0.1:28017:28017"]

  # Initiates the sets, adds the shards and creates the user admin. Later runs change nothing.
  assemble:
    <<: *node
    restart: "no"
    command: >
      ostraca assemble mongodb://router:27017/ --keyFile /etc/ostraca/keys/cluster.key
      cfg/cfg-0:27019,cfg-1:27019,cfg-2:27019
      shard0/shard0-0:27018,shard0-1:27018,shard0-2:27018
      shard1/shard1-0:27018,shard1-1:27018,shard1-2:27018
    environment: [OSTRACA_PASSWORD]
    volumes: [*keys]

volumes:
  keys:
  cfg-0:
  cfg-1:
  cfg-2:
  shard0-0:
  shard0-1:
  shard0-2:
  shard1-0:
  shard1-1:
  shard1-2:
