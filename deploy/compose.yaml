# A scheduler and two workers on one host:
#   deploy/make-certificates.sh deploy/tls
#   DASKKERNEL_USER=$(id -u) docker compose -f deploy/compose.yaml up --build
x-node: &node
  image: daskkernel
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  user: "${DASKKERNEL_USER:-1000}" # the owner of the keys
  restart: unless-stopped

services:
  scheduler:
    <<: *node
    command: /opt/daskkernel/deploy/start-scheduler.sh
    ports:
      - "${DASKKERNEL_HOST:-127.0.0.1}:8786:8786"
    volumes:
      - ./tls/ca.pem:/etc/daskkernel/tls/ca.pem:ro
      - ./tls/scheduler.pem:/etc/daskkernel/tls/scheduler.pem:ro
      - ./tls/scheduler.key:/etc/daskkernel/tls/scheduler.key:ro

  worker:
    <<: *node
    command: /opt/daskkernel/deploy/start-worker.sh
    depends_on: [scheduler]
    environment:
      DASKKERNEL_SCHEDULER: tls://scheduler:8786
    volumes:
      - ./tls/ca.pem:/etc/daskkernel/tls/ca.pem:ro
      - ./tls/worker.pem:/etc/daskkernel/tls/worker.pem:ro
      - ./tls/worker.key:/etc/daskkernel/tls/worker.key:ro
    deploy:
      replicas: 2
      resources:
        limits:
          memory: "${DASKKERNEL_MEMORY:-4G}"
