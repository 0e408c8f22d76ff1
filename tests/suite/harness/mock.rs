//! A shop's own server, for cartd to call.

use axum::http::{HeaderMap, StatusCode};

/// Answers every request with what `answer` makes of its headers and body. Returns its URL.
pub async fn mock_server(
    answer: impl Fn(HeaderMap, String) -> (u16, String) + Clone + Send + Sync + 'static,
) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let handler = move |headers, body| {
        let (status, body) = answer(headers, body);
        async move { (StatusCode::from_u16(status).unwrap(), body) }
    };
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(handler)).into_future());
    url
}
