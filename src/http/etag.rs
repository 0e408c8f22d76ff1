//! A cart's JSON with its ETag, and the headers that name ETags.

use std::cell::RefCell;

use axum::http::{HeaderMap, HeaderName};
use bytes::Bytes;

use super::views::CartView;
use crate::shop::cart::priced::{PricedCart, SeenCart};
use crate::values::Token;

/// The JSON, and the ETag with its quotes. The tag is a hash of the JSON that a read would give, so it covers all that the shopper sees.
/// The pending order has a part of its own after a dot, which `If-Match` leaves out.
pub fn render(cart: &PricedCart) -> (Bytes, Token) {
    let push_hash = |etag: &mut Token, json: &[u8]| {
        let hash = xxhash_rust::xxh3::xxh3_64(json).to_be_bytes();
        etag.push_str(const_hex::Buffer::<8>::new().format(&hash));
    };
    let mut view = CartView::new(cart);
    let pending_order = view.pending_order.take();
    let (mut json, mut etag) = (to_json(&view), Token::const_new("\""));
    push_hash(&mut etag, &json);
    if pending_order.is_some() {
        view.pending_order = pending_order;
        json = to_json(&view);
        etag.push('.');
        push_hash(&mut etag, &json);
    }
    etag.push('"');
    if !cart.remarks.is_empty() {
        view.prices.notices.extend_from_slice(&cart.remarks);
        json = to_json(&view);
    }
    (json, etag)
}

/// It takes no more memory than it needs, since it may be kept.
fn to_json(view: &CartView<'_>) -> Bytes {
    thread_local!(static BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
    BUFFER.with_borrow_mut(|buffer| {
        buffer.clear();
        serde_json::to_writer(&mut *buffer, view).expect("a cart has only text keys");
        Bytes::copy_from_slice(buffer)
    })
}

/// The value of an `If-Match` or `If-None-Match` header.
#[derive(Clone, Debug)]
pub struct Tags(String);

impl Tags {
    /// The tags in every line of a header. One that cannot be read is there, and matches nothing.
    pub fn in_header(headers: &HeaderMap, name: HeaderName) -> Option<Self> {
        let lines: Vec<_> =
            headers.get_all(name).iter().map(|line| line.to_str().unwrap_or_default()).collect();
        (!lines.is_empty()).then(|| Self(lines.join(",")))
    }

    pub fn contain(&self, etag: &str) -> bool {
        self.match_up_to(etag, &['"', '-'])
    }

    /// A proxy that compresses marks a tag as weak, or adds a suffix such as `-gzip` to it. It still
    /// names one exact cart, so tags are compared only as far as the first of `ends`.
    fn match_up_to(&self, etag: &str, ends: &[char]) -> bool {
        let start = |tag: &'_ str| Some(tag.strip_prefix('"')?.split_once(ends)?.0.to_owned());
        let mut tags = self.0.split(',').map(|tag| tag.trim().trim_start_matches("W/"));
        tags.any(|tag| tag == "*" || start(tag) == start(etag))
    }

    pub fn is_wildcard(&self) -> bool {
        self.0.split(',').any(|tag| tag.trim() == "*")
    }
}

impl SeenCart for Tags {
    /// Two tabs that saw the same cart get the same order, so a pending order makes no difference.
    fn matches(&self, cart: &PricedCart) -> bool {
        self.match_up_to(&render(cart).1, &['"', '-', '.'])
    }
}
