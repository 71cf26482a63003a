# MACBENCH_DOMAIN=bench.example.org docker compose -f deploy/compose.yaml up -d
name: macbench

services:
  server:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    restart: unless-stopped
    stop_grace_period: 30s
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    environment:
      MACBENCH_PUBLIC_URL: https://${MACBENCH_DOMAIN:?set it to the domain name}
      MACBENCH_PROXY: 172.30.87.2
      MACBENCH_UPLOAD_TOKEN: ${MACBENCH_UPLOAD_TOKEN:-}
      MACBENCH_PRIVATE: ${MACBENCH_PRIVATE:-false}
    volumes: ["data:/data"]
    logging:
      driver: local
    networks:
      default:
        ipv4_address: 172.30.87.3

  caddy:
    image: caddy:2
    restart: unless-stopped
    depends_on: [server]
    ports: ["80:80", "443:443"]
    environment:
      MACBENCH_DOMAIN: ${MACBENCH_DOMAIN}
      # Over IPv4, so that the server sees the one address that it trusts as its proxy.
      MACBENCH_UPSTREAM: 172.30.87.3:8765
      MACBENCH_READING: ${MACBENCH_READING:-open}
      MACBENCH_READ_HASH: ${MACBENCH_READ_HASH:-}
    volumes: ["./Caddyfile:/etc/caddy/Caddyfile:ro", "certificates:/data"]
    networks:
      default:
        ipv4_address: 172.30.87.2

networks:
  default:
    # Without it Docker relays IPv6 visitors from the gateway's address, and they all share one
    # rate limit. It needs Docker 27 or later.
    enable_ipv6: true
    ipam:
      config:
        - subnet: 172.30.87.0/24
          ip_range: 172.30.87.128/25
        - subnet: fd6d:6163:6265:87::/64

volumes:
  data:
  certificates:
