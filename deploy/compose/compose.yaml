# A coordinator and two workers on one machine, for trying a cluster out.
#
# They speak without TLS on their own network, and only this machine's loopback reaches the API.
# Plans see ./data as connection://data.
name: lockstep

x-server: &server
  image: ${LOCKSTEP_IMAGE:-lockstep}
  user: ${LOCKSTEP_USER:?set it to the owner of ./data, as UID:GID}
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  restart: unless-stopped

x-environment: &environment
  LOCKSTEP_INSECURE: "true"
  LOCKSTEP_WORKER_TOKEN: ${LOCKSTEP_WORKER_TOKEN:?set it to 16 or more random characters}

x-worker: &worker
  <<: *server
  depends_on: [coordinator]
  stop_grace_period: 5m15s
  environment:
    <<: *environment
    LOCKSTEP_COORDINATOR: http://coordinator:7400
    LOCKSTEP_CONNECTIONS: /etc/lockstep/connections.yaml
    LOCKSTEP_MEMORY: ${LOCKSTEP_MEMORY:-1GiB}
    LOCKSTEP_SCRATCH: /data/.scratch
  volumes:
    - ./data:/data
    - ./connections.yaml:/etc/lockstep/connections.yaml:ro
    - /tmp

services:
  coordinator:
    <<: *server
    command: [coordinator, --listen, "0.0.0.0:7400", --advertise, "http://coordinator:7400"]
    environment:
      <<: *environment
      LOCKSTEP_CLIENT_TOKEN: ${LOCKSTEP_CLIENT_TOKEN:?set it to 16 or more random characters}
    ports: ["127.0.0.1:7400:7400"]
    volumes: ["state:/tmp"]

  # Workers send rows to each other, so each needs a name of its own.
  worker-1:
    <<: *worker
    command: [worker, --listen, "0.0.0.0:7400", --advertise, "http://worker-1:7400"]
  worker-2:
    <<: *worker
    command: [worker, --listen, "0.0.0.0:7400", --advertise, "http://worker-2:7400"]

volumes:
  state:
