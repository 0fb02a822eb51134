# Gangway for a host that has only Docker, with Compose 2.24 or newer. See docs/self-hosting.md.
# Keys go in .env, settings in config/, and changes to this file in compose.override.yaml.
name: gangway

services:
  gangway:
    build:
      context: ..
      dockerfile: images/bridge/Dockerfile
    restart: unless-stopped
    # As process 1 the bridge could not be stopped while it builds the sandbox image.
    init: true
    env_file:
      - path: .env
        required: false
    environment:
      # The same port inside and out, so that the links that the bridge makes work on the host.
      GANGWAY_LISTEN: 0.0.0.0:${GANGWAY_PORT:-7420}
      # These may also come from the shell.
      ANTHROPIC_API_KEY:
      OPENAI_API_KEY:
      GEMINI_API_KEY:
      XAI_API_KEY:
      OPENROUTER_API_KEY:
      OLLAMA_BASE_URL:
      GANGWAY_MODEL:
    ports:
      # Docker's published ports go round the host's firewall, so this stays on loopback.
      - 127.0.0.1:${GANGWAY_PORT:-7420}:${GANGWAY_PORT:-7420}
    volumes:
      - data:/var/lib/gangway
      - ./config:/etc/gangway:ro
      # The bridge makes sandboxes beside itself. They get named volumes, and no path of the host.
      - ${GANGWAY_DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
    security_opt:
      - no-new-privileges=true
      # SELinux would deny the socket and the configuration folder.
      - label=disable
    extra_hosts:
      # Docker Desktop has this name for the host, and Linux needs to be told.
      - host.docker.internal:host-gateway
    healthcheck:
      test: curl --fail --silent --show-error --noproxy '*' http://127.0.0.1:${GANGWAY_PORT:-7420}/readyz
      interval: 10s
      timeout: 10s
      # As long as the bridge allows for building the sandbox image. The first success ends it.
      start_period: 1h
    logging:
      driver: json-file
      options:
        max-size: 10m
        max-file: "5"

volumes:
  data:

networks:
  default:
    name: ${GANGWAY_NETWORK:-gangway}
