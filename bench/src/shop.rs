//! The data that the runs share, and the usual requests on it.

use anyhow::Result;

use crate::load::Request;
use crate::stage::{Contender, Stage};

pub const PRODUCTS: usize = 1000;
pub const CARTS: usize = 2000;
pub const LINES: usize = 5;

/// SQL for a table of the numbers from 0 to `count` - 1, in a column `n`.
pub fn numbers(count: usize) -> String {
    let digit = "(SELECT 0 d UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 \
                 UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)";
    let places = 0..count.saturating_sub(1).max(1).ilog10() + 1;
    let sum: Vec<_> =
        places.clone().map(|place| format!("d{place}.d * {}", 10_usize.pow(place))).collect();
    let tables: Vec<_> = places.map(|place| format!("{digit} d{place}")).collect();
    format!("(SELECT {} n FROM {} HAVING n < {count})", sum.join(" + "), tables.join(", "))
}

/// Carts named `{name}-0` and up, whose lines are spread over the products.
#[derive(Clone, Copy)]
pub struct Carts {
    pub name: &'static str,
    pub count: usize,
    pub lines: usize,
    pub products: usize,
}

pub const USUAL: Carts = Carts { name: "cart", count: CARTS, lines: LINES, products: PRODUCTS };

/// Products named `sku-0` and up. All have their stock tracked, so cartd checks it on every add.
pub async fn seed_products(stage: &Stage, count: usize) -> Result<()> {
    let from = format!("FROM {} numbers ORDER BY 1", numbers(count));
    stage
        .seed(&format!(
            "INSERT INTO products (sku, name) SELECT CONCAT('sku-', n), CONCAT('Product ', n) {from};
             INSERT INTO product_prices SELECT CONCAT('sku-', n), 'USD', 1000 {from};
             INSERT INTO stock (sku, on_hand) SELECT CONCAT('sku-', n), 1e9 {from};
             INSERT INTO rival_stock (sku, remaining) SELECT CONCAT('sku-', n), 1e9 {from}"
        ))
        .await
}

impl Carts {
    /// With one unit in each line.
    pub async fn seed(self, stage: &Stage, contender: Contender) -> Result<()> {
        let Self { name, count, lines, products } = self;
        let (carts, id) = (format!("{} c", numbers(count)), format!("CONCAT('{name}-', c.n)"));
        let line = format!("{id}, CONCAT('sku-', (c.n * 7 + l.n * 131) % {products}), 1, 1000");
        let from = format!("FROM {carts}, {} l ORDER BY 1, 2", numbers(lines));
        let statements = match contender {
            None => format!(
                "INSERT INTO carts (id, currency, updated_at) SELECT {id}, 'USD', UTC_TIMESTAMP() FROM {carts} ORDER BY 1;
                 INSERT INTO cart_items (cart_id, sku, quantity, price_seen, position) SELECT {line}, l.n {from}"
            ),
            Some(_) => format!(
                "INSERT INTO rival_carts (id) SELECT {id} FROM {carts} ORDER BY 1;
                 INSERT INTO rival_items (cart_id, sku, quantity, unit_price) SELECT {line} {from}"
            ),
        };
        stage.seed(&statements).await
    }

    pub fn any(self) -> usize {
        rand::random_range(0..self.count)
    }

    pub fn path(self, cart: usize) -> String {
        format!("/v1/carts/{}-{cart}", self.name)
    }

    pub fn sku(self, cart: usize, line: usize) -> String {
        format!("sku-{}", (cart * 7 + line * 131) % self.products)
    }

    pub fn read(self, cart: usize, request: &mut Request) {
        request.set("GET", &self.path(cart), "");
    }

    /// Adds one to one of the cart's lines.
    pub fn add(self, cart: usize, request: &mut Request) {
        let sku = self.sku(cart, rand::random_range(0..self.lines));
        request.set(
            "POST",
            &(self.path(cart) + "/items"),
            &format!(r#"{{"sku":"{sku}","quantity":1}}"#),
        );
    }

    /// Nine reads to one add.
    pub fn mixed(self, cart: usize, request: &mut Request) {
        if rand::random_ratio(1, 10) { self.add(cart, request) } else { self.read(cart, request) }
    }
}

pub fn buy(sku: &str, request: &mut Request) {
    request.set("POST", "/v1/orders", &format!(r#"{{"items":[{{"sku":"{sku}","quantity":1}}]}}"#));
}
