# In this folder: write secrets.env, then run `docker compose up -d --build`.
name: turngate

services:
  turngate:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    # The variables that the configuration names. Compose reads this file, so it can stay private (chmod 600).
    # A change needs `docker compose up -d`: a restart or a reload does not see it.
    env_file: secrets.env
    volumes:
      - data:/var/lib/turngate
      # For a config.yaml of your own, which user 10001 must be able to read.
      # Mount the folder: editors replace the file, and a reload would still see the old one.
      # - ./config:/etc/turngate:ro
    restart: unless-stopped
    # Running turns get five seconds, and then the servers and the journal close.
    stop_grace_period: 20s
    read_only: true
    tmpfs:
      # Some packages run what they unpack here, and Docker's default is noexec.
      - /tmp:exec,mode=1777
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    ulimits:
      # A core dump would hold the secrets.
      core: 0

volumes:
  data:
