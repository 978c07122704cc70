services:
  tidegate:
    build: .
    env_file: .env
    # These outrank .env, which may also serve runs outside the container.
    environment:
      TIDEGATE_HOME: /data
      TIDEGATE_SERVER__HOST: 0.0.0.0
      TIDEGATE_SERVER__PORT: "8413"
      # This one yields to .env, for a signal-cli that runs elsewhere.
      SIGNAL_URL: ${SIGNAL_URL:-http://signal-cli:8080}
    # Login links name this address. For another, use `tidegate console --url`.
    ports:
      - 127.0.0.1:8413:8413
    volumes:
      - data:/data
    init: true
    restart: unless-stopped
    stop_grace_period: 20s

  # docs/signal.md has the set-up. The daemon has no login, so its port is never published.
  signal-cli:
    profiles: [signal]
    # Not pinned: Signal's servers may stop working with a release after three months.
    image: ghcr.io/asamk/signal-cli:latest
    hostname: signal-cli
    command:
      - daemon
      # It refuses a Host header other than the name that it listens on. 0.0.0.0 lifts the check.
      - --http=signal-cli:8080
      # Take messages from Signal only while Tidegate is listening.
      - --receive-mode=manual
      - --no-receive-stdout
    volumes:
      - signal:/var/lib/signal-cli
    init: true
    restart: unless-stopped

volumes:
  data:
  signal:
