-- Instances of the release before go on working on these tables, so nothing that they use is removed.

-- A warehouse may count fewer units than orders have reserved.
ALTER TABLE stock DROP CONSTRAINT stock_never_oversold;

-- An e-mail address names the same customer in any letter case.
ALTER TABLE orders ADD COLUMN customer_key VARBINARY(128)
    AS (IF(INSTR(customer, '@') > 0, CAST(LOWER(CONVERT(customer USING latin1)) AS BINARY), customer))
    VIRTUAL INVISIBLE;

ALTER TABLE orders ADD INDEX by_customer_key (customer_key);

-- The code without the dot on a capital I (U+0307), which Turkish has and other keyboards lack.
ALTER TABLE discounts ADD COLUMN dotless_code VARBINARY(64)
    AS (REPLACE(code, x'49CC87', x'49')) VIRTUAL INVISIBLE;

ALTER TABLE discounts ADD INDEX by_dotless_code (dotless_code);
