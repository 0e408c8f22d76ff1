//! Finds the tables that a statement in the binlog may have changed.
//!
//! It errs towards naming too many: that costs a new epoch, where missing one would serve old data.

use std::sync::LazyLock;

use regex::Regex;

/// Matches the start of a comment that the server runs, then what is skipped, then what is kept.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let skipped = r"/\*M?!\d*|/\*.*?\*/|--\n|(?:--\s|#)[^\n]*|'(?:[^'\\]|\\.)*'";
    let kept = r#"`(?:[^`]|``)*`|"(?:[^"\\]|\\.)*"|[\w$]+|[.()]"#;
    Regex::new(&format!("(?s){skipped}|({kept})")).expect("the pattern is valid")
});

/// Whether the statement may change a table that `is_ours`, which is given a database and a table.
pub fn may_change(
    statement: &str,
    default_database: &str,
    is_ours: impl Fn(&str, &str) -> bool,
) -> bool {
    let mut tokens =
        TOKEN.captures_iter(statement).filter_map(|found| Some(found.get(1)?.as_str())).peekable();
    let verb = tokens.next().unwrap_or_default().to_ascii_uppercase();
    let second = tokens.peek().map(|word| word.to_ascii_uppercase()).unwrap_or_default();
    // The tables that come after one of these words are only read.
    let ends: &[&str] = match (verb.as_str(), second.as_str()) {
        ("ANALYZE", "TABLE" | "TABLES") | ("OPTIMIZE" | "FLUSH" | "GRANT" | "REVOKE", _) => {
            return false;
        }
        ("CREATE", "TABLE" | "OR") => &["(", "AS", "LIKE", "SELECT"],
        ("CREATE", _) => return false,
        ("INSERT" | "REPLACE", _) => &["(", "VALUES", "SET", "SELECT", "WITH", "TABLE"],
        ("UPDATE", _) => &["SET"],
        ("DELETE", _) => &["WHERE"],
        _ => &[],
    };
    let unquoted = |token: &str| token.trim_matches(['`', '"']).replace("``", "`");
    let (mut depth, mut previous, mut qualifier) = (0, "", None);
    for token in tokens {
        if depth == 0
            && qualifier.is_none()
            && ends.iter().any(|end| end.eq_ignore_ascii_case(token))
        {
            return false;
        }
        match token {
            "(" => depth += 1,
            ")" => depth -= 1,
            "." => qualifier = Some(unquoted(previous)),
            name => {
                let database = qualifier.take();
                if is_ours(database.as_deref().unwrap_or(default_database), &unquoted(name)) {
                    return true;
                }
            }
        }
        previous = token;
    }
    false
}

#[cfg(test)]
mod tests {
    fn may_change(default_database: &str, statement: &str) -> bool {
        super::may_change(statement, default_database, |database, table| {
            database == "shop" && ["products", "stock"].contains(&table)
        })
    }

    #[test]
    fn a_statement_that_writes_to_our_tables_is_seen() {
        for (database, statement) in [
            ("shop", "UPDATE products SET name = 'x'"),
            ("shop", "/* it's me */ -- and 'me\n update low_priority `stock` set on_hand = 1"),
            ("shop", "--\n-- Start afresh\n--\nTRUNCATE products"),
            ("blog", "TRUNCATE `shop` . `products`"),
            ("blog", r#"DELETE FROM "shop"."stock""#),
            ("blog", "UPDATE posts JOIN shop.products p USING (sku) SET p.name = posts.title"),
            (
                "shop",
                "DELETE p FROM (SELECT sku FROM old WHERE gone) o JOIN products p USING (sku)",
            ),
            ("", "INSERT IGNORE INTO shop.stock (sku) VALUES ('a')"),
            ("shop", "WITH n AS (SELECT 1) UPDATE stock SET on_hand = 1"),
            ("shop", "/*!40000 ALTER TABLE `products` DROP COLUMN name */"),
            ("shop", "RENAME TABLE fresh TO products"),
            ("shop", "CREATE OR REPLACE TABLE stock (sku INT)"),
            ("shop", "ANALYZE UPDATE stock SET on_hand = 1"),
            ("blog", "LOAD DATA INFILE 'f' INTO TABLE shop.stock"),
        ] {
            assert!(may_change(database, statement), "{statement}");
        }
    }

    #[test]
    fn a_statement_that_only_mentions_or_reads_them_is_not() {
        for (database, statement) in [
            ("blog", "INSERT INTO links VALUES ('https://shop.example/products/mug')"),
            ("blog", r#"UPDATE links SET url = "shop.products" WHERE url = 'it\'s shop.stock'"#),
            ("blog", "UPDATE products SET name = 'shop' /* shop.products */"),
            ("blog", "INSERT INTO report SELECT * FROM shop.products"),
            ("blog", "DELETE FROM links WHERE sku IN (SELECT sku FROM shop.products)"),
            ("shop", "UPDATE notes SET stock = 1"),
            ("shop", "TRUNCATE blog.products"),
            ("shop", "CREATE TABLE backup AS SELECT * FROM products"),
            ("shop", "CREATE INDEX by_name ON products (name)"),
            ("shop", "ANALYZE TABLE products"),
            ("shop", "OPTIMIZE TABLE stock"),
            ("shop", "FLUSH TABLES products"),
            ("", "GRANT SELECT ON shop.products TO 'reports'"),
        ] {
            assert!(!may_change(database, statement), "{statement}");
        }
    }
}
