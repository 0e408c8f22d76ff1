# Copy .env.example to .env, fill it in, and run: docker compose up --build
name: cartd

services:
  cartd:
    build: .
    env_file: .env
    environment:
      CARTD_MYSQL_URL: mysql://cartd:${MYSQL_PASSWORD:?set MYSQL_PASSWORD in .env}@mysql:3306/cartd
      CARTD_REDIS_URL: redis://redis:6379
      CARTD_LISTEN: 0.0.0.0:8080
    ports:
      - 127.0.0.1:8080:8080
    depends_on:
      mysql:
        condition: service_healthy
      redis:
        condition: service_healthy
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8080/readyz"]
      interval: 5s
    stop_grace_period: 25s
    restart: unless-stopped

  mysql:
    image: mysql:8.4
    environment:
      MYSQL_RANDOM_ROOT_PASSWORD: "yes"
      MYSQL_DATABASE: cartd
      MYSQL_USER: cartd
      MYSQL_PASSWORD: ${MYSQL_PASSWORD:?set MYSQL_PASSWORD in .env}
    volumes:
      - mysql:/var/lib/mysql
      - ./deploy/binlog-grant.sql:/docker-entrypoint-initdb.d/binlog-grant.sql:ro
    healthcheck:
      # Over TCP, because the server that sets the data up answers on the socket alone.
      test: [CMD, mysqladmin, ping, --host=127.0.0.1, --silent]
      interval: 2s
      start_period: 60s
    restart: unless-stopped

  redis:
    image: redis:8-alpine
    command: [redis-server, --save, "", --maxmemory, 256mb, --maxmemory-policy, allkeys-lru]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
    restart: unless-stopped

volumes:
  mysql:
