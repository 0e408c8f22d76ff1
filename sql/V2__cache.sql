CREATE TABLE IF NOT EXISTS cache_epoch (
    slot       TINYINT        NOT NULL PRIMARY KEY,
    id         BIGINT         NOT NULL COMMENT 'Drawn at random at every step, and part of every Redis key',
    state      ENUM ('on', 'draining', 'off') NOT NULL,
    redis_id   VARBINARY(64)  NOT NULL DEFAULT '' COMMENT 'The Redis that is in use, or the candidate',
    mysql_id   VARBINARY(64)  NOT NULL DEFAULT '' COMMENT 'Empty until the first instance starts',
    lease_ms   INT            NOT NULL DEFAULT 1000,
    hold_ms    INT            NOT NULL DEFAULT 0,
    not_before DATETIME(3)    NOT NULL DEFAULT CURRENT_TIMESTAMP(3),
    since      DATETIME(3)    NOT NULL DEFAULT CURRENT_TIMESTAMP(3),
    held_by    VARCHAR(255)   NULL COMMENT 'The instance that turned the cache off, or keeps it off',
    reason     VARCHAR(255)   NULL,
    CONSTRAINT cache_epoch_one_row CHECK (slot = 1)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;

INSERT IGNORE INTO cache_epoch (slot, id, state) VALUES (1, 0, 'off');

CREATE TABLE IF NOT EXISTS cache_jobs (
    kind         VARBINARY(16)  NOT NULL PRIMARY KEY,
    state        ENUM ('running', 'done', 'failed') NOT NULL,
    done         BIGINT         NOT NULL,
    total        BIGINT         NOT NULL,
    diverged     BIGINT         NOT NULL,
    findings     MEDIUMTEXT     NOT NULL,
    error        TEXT           NULL,
    started_at   DATETIME(3)    NOT NULL,
    resume_after VARBINARY(128) NOT NULL,
    carts        MEDIUMTEXT     NULL
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;

-- The cache reflects all SQL that was typed by hand before this place in the binlog.
CREATE TABLE IF NOT EXISTS cache_follower (
    slot     TINYINT        NOT NULL PRIMARY KEY,
    mysql_id VARBINARY(64)  NOT NULL,
    file     VARBINARY(512) NOT NULL,
    position BIGINT         NOT NULL,
    instance VARCHAR(255)   NOT NULL,
    problem  TEXT           NULL COMMENT 'Why the binlog cannot be followed'
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;
