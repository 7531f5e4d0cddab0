# Run ./make-secrets first. Ports are published on loopback unless LUNGATE_BIND says otherwise.
name: lungate

x-locked: &locked
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-lungate: &lungate
  <<: *locked
  image: lungate:0.2.0
  pull_policy: never # the service `release` builds it, and no other does, since builds of one tag can collide

x-triton: &triton
  <<: *locked
  image: lungate-triton:0.2.0
  pull_policy: never # the service `triton` builds it
  command:
    - --model-repository=/models
    - --model-control-mode=explicit
    - --strict-readiness=false
    - --disable-auto-complete-config
    - --allow-http=false
    - --grpc-use-ssl=true
    - --grpc-server-cert=/run/secrets/triton.crt
    - --grpc-server-key=/run/secrets/triton.key
    - --grpc-root-cert=/run/secrets/ca.crt
    - --grpc-restricted-protocol=model-repository:lungate-load=${TRITON_LOAD_KEY:?run ./make-secrets first}
  secrets: [triton.crt, triton.key, ca.crt]
  volumes: ["models:/models:ro"]
  depends_on: {release: {condition: service_completed_successfully}}

services:
  # The only service that may write the repository: docker compose run --rm release release list
  release:
    <<: *lungate
    build: {context: .., dockerfile: deploy/Dockerfile, target: lungate}
    restart: "no"
    command: [release, init, /models, --exist-ok]
    environment: {LUNGATE_SERVE_REPOSITORY: /models, XDG_CACHE_HOME: /tmp}
    volumes: ["models:/models"]
    network_mode: none

  triton:
    <<: *triton
    build: {context: .., dockerfile: deploy/Dockerfile, target: triton}
    networks: [inference]

  # It takes the other's place and name: docker compose --profile gpu up --scale triton=0
  triton-gpu:
    <<: *triton
    profiles: [gpu]
    networks: {inference: {aliases: [triton]}}
    deploy: {resources: {reservations: {devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]}}}

  gateway:
    <<: *lungate
    command:
      - serve
      - --host=0.0.0.0
      - --repository=/models
      - --tls-cert=/run/secrets/gateway.crt
      - --tls-key=/run/secrets/gateway.key
      - --tokens=/run/secrets/tokens
      - --triton=triton:8001
      - --triton-ca=/run/secrets/ca.crt
      - --triton-load-key=/run/secrets/load.key
    secrets: [gateway.crt, gateway.key, tokens, ca.crt, load.key]
    volumes: ["models:/models:ro"]
    networks: [default, inference]
    ports: ["${LUNGATE_BIND:-127.0.0.1}:50051:50051"]
    stop_grace_period: 30s
    depends_on: {release: {condition: service_completed_successfully}}

  pacs:
    <<: *lungate
    profiles: [pacs]
    command:
      - pacs
      - --host=0.0.0.0
      - --server=gateway:50051
      - --server-ca=/run/secrets/ca.crt
      - --server-token-file=/run/secrets/pacs.token
    environment:
      LUNGATE_PACS_STATE: /state
      LUNGATE_PACS_CALLERS: ${PACS_CALLERS:-}
      LUNGATE_PACS_DESTINATION: ${PACS_DESTINATION:-}
      LUNGATE_PACS_HL7: ${PACS_HL7:-}
    secrets: [ca.crt, pacs.token]
    volumes: ["pacs:/state"]
    ports: ["${LUNGATE_BIND:-127.0.0.1}:11112:11112"]

  web:
    <<: *lungate
    profiles: [web]
    command:
      - web
      - --host=0.0.0.0
      - --tls-cert=/run/secrets/web.crt
      - --tls-key=/run/secrets/web.key
      - --server=gateway:50051
      - --server-ca=/run/secrets/ca.crt
      - --server-token-file=/run/secrets/web.token
    environment:
      LUNGATE_WEB_STATE: /state
      LUNGATE_WEB_URL: ${WEB_URL:-}
      LUNGATE_WEB_CONTACT: ${WEB_CONTACT:-}
      LUNGATE_WEB_KEEP_DAYS: ${WEB_KEEP_DAYS:-}
      LUNGATE_WEB_TIMEZONE: ${WEB_TIMEZONE:-}
      LUNGATE_WEB_TRUSTED_PROXIES: ${WEB_TRUSTED_PROXIES:-}
      LUNGATE_WEB_SMTP: ${SMTP:-}
      LUNGATE_WEB_SMTP_FROM: ${SMTP_FROM:-}
      LUNGATE_WEB_SMTP_USER: ${SMTP_USER:-}
      LUNGATE_WEB_SMTP_PASSWORD_FILE: ${SMTP_PASSWORD_FILE:+/run/secrets/smtp.password}
      LUNGATE_WEB_SMTP_CA: ${SMTP_CA:+/run/secrets/smtp.ca}
    secrets: [web.crt, web.key, ca.crt, web.token, smtp.password, smtp.ca]
    volumes: ["web:/state"]
    ports: ["${LUNGATE_BIND:-127.0.0.1}:8443:8080"]

  prometheus:
    <<: *locked
    image: prom/prometheus:v3.5.0
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    networks: [default, inference]
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    <<: *locked
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana.password
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
    secrets: [grafana.password]
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/lungate.yaml:ro
      - ./grafana/provider.yaml:/etc/grafana/provisioning/dashboards/lungate.yaml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/lungate.json:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]

networks:
  inference: {internal: true}

volumes: {models: {}, pacs: {}, web: {}, prometheus: {}, grafana: {}}

secrets:
  ca.crt: {file: secrets/ca.crt}
  gateway.crt: {file: secrets/gateway.crt}
  gateway.key: {file: secrets/gateway.key}
  triton.crt: {file: secrets/triton.crt}
  triton.key: {file: secrets/triton.key}
  web.crt: {file: secrets/web.crt}
  web.key: {file: secrets/web.key}
  tokens: {file: secrets/tokens}
  pacs.token: {file: secrets/pacs.token}
  web.token: {file: secrets/web.token}
  smtp.password: {file: "${SMTP_PASSWORD_FILE:-/dev/null}"} # a secret needs a file, even when it is not used
  smtp.ca: {file: "${SMTP_CA:-/dev/null}"}
  load.key: {file: secrets/load.key}
  grafana.password: {file: secrets/grafana.password}
