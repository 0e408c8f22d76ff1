-- Price rules, discounts, shipping and tax. A column that holds a list or a map has it as JSON.
-- A destination is written as in ISO 3166: DE, or US-CA. Tags, groups and tax classes are in lower case.

ALTER TABLE products
    ADD COLUMN tags       MEDIUMTEXT    NULL,
    ADD COLUMN details    MEDIUMTEXT    NULL,
    ADD COLUMN tax_class  VARBINARY(64) NULL COMMENT 'NULL is standard',
    ADD COLUMN grams      BIGINT        NOT NULL DEFAULT 0,
    ADD COLUMN digital    BOOLEAN       NOT NULL DEFAULT FALSE,
    ADD COLUMN sells_from DATETIME(3)   NULL;

-- A rule counts only in a currency that product_prices has for the SKU.
CREATE TABLE IF NOT EXISTS price_rules (
    sku            VARBINARY(255) NOT NULL,
    currency       CHAR(3)        CHARACTER SET ascii NOT NULL,
    position       INT            NOT NULL DEFAULT 0,
    amount         BIGINT         NOT NULL,
    starts_at      DATETIME(3)    NULL,
    ends_at        DATETIME(3)    NULL,
    min_quantity   INT            NULL,
    customer_group VARBINARY(64)  NULL,
    imported       BOOLEAN        NOT NULL DEFAULT FALSE COMMENT 'The sale price of a catalog file',
    PRIMARY KEY (sku, currency, position),
    CONSTRAINT price_rules_amount CHECK (amount BETWEEN 0 AND 100000000000)
) ENGINE = InnoDB;

ALTER TABLE discounts
    ADD COLUMN title               VARCHAR(1024) CHARACTER SET utf8mb4 NULL,
    ADD COLUMN triggered_by        ENUM ('code', 'automatic', 'issued') NOT NULL DEFAULT 'code',
    ADD COLUMN target              ENUM ('order', 'items', 'shipping') NOT NULL DEFAULT 'order',
    ADD COLUMN decimal_percent_off DECIMAL(7, 4) NULL COMMENT 'Counts where percent_off is NULL',
    ADD COLUMN gift                TEXT          CHARACTER SET utf8mb4 NULL,
    ADD COLUMN products            MEDIUMTEXT    CHARACTER SET utf8mb4 NULL,
    ADD COLUMN buy_get             MEDIUMTEXT    CHARACTER SET utf8mb4 NULL,
    ADD COLUMN min_subtotal        TEXT          CHARACTER SET utf8mb4 NULL,
    ADD COLUMN min_quantity        INT           NULL,
    ADD COLUMN customer_groups     MEDIUMTEXT    CHARACTER SET utf8mb4 NULL,
    ADD COLUMN countries           TEXT          CHARACTER SET utf8mb4 NULL,
    ADD COLUMN stacks              BOOLEAN       NOT NULL DEFAULT FALSE,
    ADD COLUMN advertise           BOOLEAN       NOT NULL DEFAULT FALSE;

ALTER TABLE discounts ADD INDEX by_trigger (triggered_by, withdrawn);

CREATE TABLE IF NOT EXISTS issued_codes (
    code     VARBINARY(64)  NOT NULL PRIMARY KEY,
    discount VARBINARY(64)  NOT NULL,
    order_id VARBINARY(128) NULL COMMENT 'The pending or confirmed order that has used it',
    KEY by_discount (discount)
) ENGINE = InnoDB;

-- The uses of a discount are its row in discount_uses, plus its rows here. These are added to that row each second.
CREATE TABLE IF NOT EXISTS discount_use_changes (
    id    BIGINT        NOT NULL AUTO_INCREMENT PRIMARY KEY,
    code  VARBINARY(64) NOT NULL,
    delta BIGINT        NOT NULL,
    KEY by_code (code, delta)
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS customer_discount_uses (
    id   VARBINARY(193) NOT NULL PRIMARY KEY COMMENT 'The customer, a space, and an automatic discount',
    uses BIGINT         NOT NULL
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS shipping_methods (
    id         VARBINARY(128) NOT NULL PRIMARY KEY,
    name       VARCHAR(1024)  NOT NULL,
    countries  TEXT           NULL COMMENT 'NULL is everywhere',
    free_above TEXT           NULL,
    withdrawn  BOOLEAN        NOT NULL DEFAULT FALSE,
    revision   BIGINT         NOT NULL DEFAULT 0,
    KEY by_revision (revision),
    CONSTRAINT shipping_methods_json CHECK (JSON_VALID(countries) <> 0 AND JSON_VALID(free_above) <> 0)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;

CREATE TABLE IF NOT EXISTS shipping_rates (
    method_id   VARBINARY(128) NOT NULL,
    position    INT            NOT NULL DEFAULT 0,
    currency    CHAR(3)        CHARACTER SET ascii NOT NULL,
    amount      BIGINT         NOT NULL,
    up_to_grams BIGINT         NULL,
    PRIMARY KEY (method_id, position),
    CONSTRAINT shipping_rates_amount CHECK (amount BETWEEN 0 AND 100000000000)
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS tax_zones (
    id        VARBINARY(128) NOT NULL PRIMARY KEY,
    countries TEXT           NOT NULL,
    regions   TEXT           NULL,
    included  BOOLEAN        NOT NULL,
    shipping  VARBINARY(64)  NULL COMMENT 'A tax class, or none. NULL is in proportion to the goods',
    withdrawn BOOLEAN        NOT NULL DEFAULT FALSE,
    revision  BIGINT         NOT NULL DEFAULT 0,
    KEY by_revision (revision),
    CONSTRAINT tax_zones_json CHECK (JSON_VALID(countries) <> 0 AND JSON_VALID(regions) <> 0)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;

CREATE TABLE IF NOT EXISTS tax_rates (
    zone_id VARBINARY(128) NOT NULL,
    class   VARBINARY(64)  NOT NULL,
    rate    DECIMAL(7, 4)  NOT NULL,
    PRIMARY KEY (zone_id, class),
    CONSTRAINT tax_rates_rate CHECK (rate BETWEEN 0 AND 100)
) ENGINE = InnoDB;

ALTER TABLE carts
    ADD COLUMN codes           TEXT           NULL COMMENT 'Counts only if it starts with discount_code',
    ADD COLUMN destination     VARBINARY(6)   NULL,
    ADD COLUMN shipping_method VARBINARY(128) NULL,
    ADD COLUMN customer        VARBINARY(128) NULL,
    ADD COLUMN customer_group  VARBINARY(64)  NULL,
    ADD COLUMN token_group     VARBINARY(64)  NULL COMMENT 'From a JWT. It counts where customer_group is NULL';

ALTER TABLE cart_items ADD COLUMN own_price BIGINT NULL COMMENT 'A unit price that the backend gave';

ALTER TABLE orders
    ADD COLUMN customer_group  VARBINARY(64)  NULL,
    ADD COLUMN destination     VARBINARY(6)   NULL,
    ADD COLUMN discounts       MEDIUMTEXT     NULL,
    ADD COLUMN shipping_method VARBINARY(128) NULL,
    ADD COLUMN shipping_tax    BIGINT         NOT NULL DEFAULT 0,
    ADD COLUMN tax_included    BOOLEAN        NOT NULL DEFAULT FALSE,
    ADD COLUMN taxes           TEXT           NULL;

ALTER TABLE order_items
    ADD COLUMN regular_price BIGINT        NULL,
    ADD COLUMN details       MEDIUMTEXT    NULL,
    ADD COLUMN discounts     MEDIUMTEXT    NULL,
    ADD COLUMN tax           BIGINT        NOT NULL DEFAULT 0,
    ADD COLUMN tax_rate      DECIMAL(7, 4) NULL,
    ADD COLUMN gift          BOOLEAN       NOT NULL DEFAULT FALSE;

ALTER TABLE idempotency_keys ADD COLUMN detail VARBINARY(64) NULL COMMENT 'What else a replay needs';
