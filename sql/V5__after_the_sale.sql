-- Refunds, the history of stock, and balances that expire or are frozen.

ALTER TABLE orders
    ADD COLUMN refund_count        INT    NOT NULL DEFAULT 0,
    ADD COLUMN refunded            BIGINT NOT NULL DEFAULT 0,
    ADD COLUMN refunded_shipping   BIGINT NOT NULL DEFAULT 0,
    ADD COLUMN refunded_to_balance BIGINT NOT NULL DEFAULT 0;

ALTER TABLE order_items ADD COLUMN refunded_quantity INT NOT NULL DEFAULT 0;

CREATE TABLE IF NOT EXISTS refunds (
    id         VARBINARY(140) NOT NULL PRIMARY KEY COMMENT 'The order, a dot, and a number from 1',
    order_id   VARBINARY(128) NOT NULL,
    amount     BIGINT         NOT NULL COMMENT 'With its shipping and its tax',
    tax        BIGINT         NOT NULL,
    shipping   BIGINT         NOT NULL,
    to_balance BIGINT         NOT NULL,
    reason     VARCHAR(255)   NULL,
    created_at DATETIME(3)    NOT NULL,
    KEY by_order (order_id)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;

CREATE TABLE IF NOT EXISTS refund_items (
    refund_id VARBINARY(140) NOT NULL,
    position  INT            NOT NULL,
    line      INT            NOT NULL COMMENT 'The position in order_items',
    quantity  INT            NOT NULL,
    restock   BOOLEAN        NOT NULL,
    PRIMARY KEY (refund_id, position)
) ENGINE = InnoDB;

ALTER TABLE stock
    ADD COLUMN last_movement     BIGINT      NOT NULL DEFAULT 0,
    ADD COLUMN recorded_on_hand  BIGINT      NULL COMMENT 'After the last movement. If on_hand differs, SQL has changed it',
    ADD COLUMN counted_at        DATETIME(3) NULL,
    ADD COLUMN imported_on_hand  BIGINT      NULL COMMENT 'The last figure that an import set',
    ADD COLUMN sold_since_import BOOLEAN     NOT NULL DEFAULT FALSE;

CREATE TABLE IF NOT EXISTS stock_movements (
    sku      VARBINARY(255) NOT NULL,
    number   BIGINT         NOT NULL COMMENT 'It rises, and is 100,000 times the milliseconds since 1970 and a count',
    delta    BIGINT         NOT NULL,
    on_hand  BIGINT         NOT NULL,
    reason   VARCHAR(255)   NOT NULL,
    order_id VARBINARY(128) NULL,
    is_first BOOLEAN        NOT NULL DEFAULT FALSE COMMENT 'The history starts here, or starts again',
    PRIMARY KEY (sku, number)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;

ALTER TABLE balances
    ADD COLUMN expires_at DATETIME(3) NULL,
    ADD COLUMN frozen     BOOLEAN     NOT NULL DEFAULT FALSE;

ALTER TABLE customers ADD COLUMN version BIGINT NOT NULL DEFAULT 0 COMMENT 'Moves with each order that a limit was checked for';
