-- Ids are VARBINARY because every text collation ignores trailing spaces or case, and two cache
-- keys must never name one row. Times are UTC. Money is in the currency's minor unit.
-- Every statement can be repeated, because MySQL cannot roll back a migration that was cut short.

CREATE TABLE IF NOT EXISTS carts (
    id            VARBINARY(128) NOT NULL PRIMARY KEY,
    version       BIGINT         NOT NULL DEFAULT 1,
    currency      CHAR(3)        CHARACTER SET ascii NOT NULL,
    attributes    MEDIUMTEXT     NULL,
    discount_code VARBINARY(64)  NULL,
    last_order    VARBINARY(128) NULL,
    updated_at    DATETIME(3)    NOT NULL DEFAULT CURRENT_TIMESTAMP(3),
    abandoned     BOOLEAN        NOT NULL DEFAULT FALSE
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;

CREATE TABLE IF NOT EXISTS cart_items (
    cart_id    VARBINARY(128) NOT NULL,
    sku        VARBINARY(255) NOT NULL,
    variant    VARBINARY(22)  NOT NULL DEFAULT '' COMMENT 'A digest of the attributes, or empty',
    attributes MEDIUMTEXT     NULL,
    quantity   INT            NOT NULL,
    price_seen BIGINT         NULL COMMENT 'The unit price when the shopper last changed the line',
    position   BIGINT         NOT NULL DEFAULT 0,
    PRIMARY KEY (cart_id, sku, variant),
    CONSTRAINT cart_items_quantity CHECK (quantity BETWEEN 1 AND 100000)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;

CREATE TABLE IF NOT EXISTS catalog (
    id             VARBINARY(16) NOT NULL PRIMARY KEY,
    revision       BIGINT        NOT NULL,
    reset_revision BIGINT        NOT NULL
) ENGINE = InnoDB;

INSERT IGNORE INTO catalog VALUES ('catalog', 0, 0);

CREATE TABLE IF NOT EXISTS products (
    sku                VARBINARY(255) NOT NULL PRIMARY KEY,
    name               VARCHAR(1024)  NOT NULL,
    limit_per_customer BIGINT         NULL,
    withdrawn          BOOLEAN        NOT NULL DEFAULT FALSE,
    revision           BIGINT         NOT NULL DEFAULT 0,
    KEY by_revision (revision)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;

CREATE TABLE IF NOT EXISTS product_prices (
    sku      VARBINARY(255) NOT NULL,
    currency CHAR(3)        CHARACTER SET ascii NOT NULL,
    amount   BIGINT         NOT NULL,
    PRIMARY KEY (sku, currency),
    CONSTRAINT product_prices_amount CHECK (amount BETWEEN 0 AND 100000000000)
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS stock (
    sku          VARBINARY(255) NOT NULL PRIMARY KEY,
    on_hand      BIGINT         NOT NULL,
    reserved     BIGINT         NOT NULL DEFAULT 0,
    backorder    BOOLEAN        NOT NULL DEFAULT FALSE,
    reservations BIGINT         NOT NULL DEFAULT 0 COMMENT 'Moves whenever an order takes some',
    CONSTRAINT stock_never_oversold CHECK (reserved >= 0 AND (backorder <> 0 OR reserved <= on_hand))
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS discounts (
    code                  VARBINARY(64) NOT NULL PRIMARY KEY,
    percent_off           INT           NULL,
    max_uses              BIGINT        NULL,
    max_uses_per_customer BIGINT        NULL,
    starts_at             DATETIME(3)   NULL,
    ends_at               DATETIME(3)   NULL,
    withdrawn             BOOLEAN       NOT NULL DEFAULT FALSE,
    revision              BIGINT        NOT NULL DEFAULT 0,
    KEY by_revision (revision),
    CONSTRAINT discounts_percent CHECK (percent_off BETWEEN 1 AND 100)
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS discount_amounts (
    code     VARBINARY(64) NOT NULL,
    currency CHAR(3)       CHARACTER SET ascii NOT NULL,
    amount   BIGINT        NOT NULL,
    PRIMARY KEY (code, currency),
    CONSTRAINT discount_amounts_amount CHECK (amount BETWEEN 0 AND 100000000000)
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS discount_uses (
    code VARBINARY(64) NOT NULL PRIMARY KEY,
    uses BIGINT        NOT NULL,
    CONSTRAINT discount_uses_count CHECK (uses >= 0)
) ENGINE = InnoDB;

-- A row to lock while a customer's limits are checked.
CREATE TABLE IF NOT EXISTS customers (
    id VARBINARY(128) NOT NULL PRIMARY KEY
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS balances (
    id       VARBINARY(128) NOT NULL PRIMARY KEY,
    currency CHAR(3)        CHARACTER SET ascii NOT NULL,
    amount   BIGINT         NOT NULL,
    CONSTRAINT balances_never_negative CHECK (amount >= 0)
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS balance_movements (
    id         BIGINT         NOT NULL AUTO_INCREMENT PRIMARY KEY,
    balance_id VARBINARY(128) NOT NULL,
    delta      BIGINT         NOT NULL,
    order_id   VARBINARY(128) NULL,
    created_at DATETIME(3)    NOT NULL DEFAULT CURRENT_TIMESTAMP(3),
    KEY by_balance (balance_id)
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS orders (
    id            VARBINARY(128) NOT NULL PRIMARY KEY,
    status        ENUM ('pending', 'confirmed', 'cancelled', 'expired') NOT NULL,
    expires_at    DATETIME(3)    NOT NULL,
    created_at    DATETIME(3)    NOT NULL,
    customer      VARBINARY(128) NULL,
    cart_id       VARBINARY(128) NULL,
    cart_version  BIGINT         NULL,
    currency      CHAR(3)        CHARACTER SET ascii NOT NULL,
    attributes    MEDIUMTEXT     NULL,
    discount_code VARBINARY(64)  NULL,
    tax           BIGINT         NOT NULL,
    shipping      BIGINT         NOT NULL,
    balance_id    VARBINARY(128) NULL,
    balance_used  BIGINT         NOT NULL,
    receipt       VARBINARY(22)  NULL COMMENT 'The row in idempotency_keys of the request that made it',
    total         BIGINT         NOT NULL,
    KEY by_status (status, expires_at),
    KEY by_customer (customer)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;

CREATE TABLE IF NOT EXISTS order_items (
    order_id   VARBINARY(128) NOT NULL,
    position   INT            NOT NULL,
    sku        VARBINARY(255) NOT NULL,
    variant    VARBINARY(22)  NOT NULL,
    name       VARCHAR(1024)  NOT NULL,
    attributes MEDIUMTEXT     NULL,
    quantity   INT            NOT NULL,
    unit_price BIGINT         NOT NULL,
    discount   BIGINT         NOT NULL,
    tracked    BOOLEAN        NOT NULL COMMENT 'Whether the units were taken from a stock row',
    PRIMARY KEY (order_id, position),
    CONSTRAINT order_items_quantity CHECK (quantity >= 1)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;

CREATE TABLE IF NOT EXISTS idempotency_keys (
    id          VARBINARY(22)  NOT NULL PRIMARY KEY COMMENT 'A digest of the key and of whose it is',
    fingerprint VARBINARY(22)  NOT NULL,
    order_id    VARBINARY(128) NULL,
    created     BOOLEAN        NOT NULL COMMENT 'Whether the answer was 201',
    used_at     DATETIME(3)    NOT NULL DEFAULT CURRENT_TIMESTAMP(3)
) ENGINE = InnoDB;

-- The events of one transaction, as a JSON array. They are numbered only after they have
-- committed, because auto-increment ids become visible out of order.
CREATE TABLE IF NOT EXISTS event_batches (
    id         BIGINT      NOT NULL AUTO_INCREMENT PRIMARY KEY,
    last_event BIGINT      NULL COMMENT 'The number of the last of its events',
    size       INT         NOT NULL,
    created_at DATETIME(3) NOT NULL,
    events     MEDIUMTEXT  NOT NULL,
    KEY by_last_event (last_event)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;

-- How far events have been numbered, sent to the webhook, and deleted.
CREATE TABLE IF NOT EXISTS event_cursors (
    name       VARBINARY(16) NOT NULL PRIMARY KEY,
    last_event BIGINT        NOT NULL
) ENGINE = InnoDB;

INSERT IGNORE INTO event_cursors VALUES ('numbered', 0), ('delivered', 0), ('deleted', 0);
