//! The load generator: HTTP/1.1 on raw sockets and one thread, so that it takes little from the servers.

use std::cell::RefCell;
use std::io::{self, Write as _};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use hdrhistogram::Histogram;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::stage::{ADMIN_KEY, API_KEY};

/// A run ends this long after its time is up, whether or not every answer has come.
const GRACE: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Request {
    pub bytes: Vec<u8>,
    /// Which request of the run this is.
    pub number: u64,
    /// Which of the run's connections sends it.
    pub connection: usize,
    pub keyed: bool,
    /// More lines for its head.
    pub headers: String,
    /// Instead of the key that the path needs.
    pub token: Option<String>,
    /// For the traffic's own use when the reply comes.
    pub note: (usize, i64),
}

impl Request {
    pub fn set(&mut self, method: &str, path: &str, body: &str) {
        let token = self.token.as_deref().unwrap_or(if path.starts_with("/v1") {
            API_KEY
        } else {
            ADMIN_KEY
        });
        let bytes = &mut self.bytes;
        bytes.clear();
        let _ = write!(
            bytes,
            "{method} {path} HTTP/1.1\r\nhost: bench\r\nauthorization: Bearer {token}\r\n"
        );
        bytes.extend(self.headers.as_bytes());
        if self.keyed {
            let _ = write!(bytes, "idempotency-key: {:032x}\r\n", rand::random::<u128>());
        }
        if !body.is_empty() {
            let _ = write!(
                bytes,
                "content-type: application/json\r\ncontent-length: {}\r\n",
                body.len()
            );
        }
        let _ = write!(bytes, "\r\n{body}");
    }
}

pub struct Reply<'a> {
    pub status: u16,
    pub body: &'a [u8],
    is_hit: bool,
}

#[derive(Clone)]
pub struct Load {
    pub ports: Vec<u16>,
    pub connections: usize,
    pub length: Duration,
    /// Ends the run early.
    pub requests: u64,
    /// Requests a second, whether or not the server keeps up. Latency then counts from when each was due.
    pub rate: Option<f64>,
}

pub struct Figures {
    pub succeeded: u64,
    /// Answered 4xx.
    pub refused: u64,
    /// Answered 5xx, or not at all.
    pub failed: u64,
    pub hits: u64,
    latency_micros: Histogram<u64>,
    elapsed: Duration,
    last_success: Duration,
}

impl Figures {
    /// Successes a second, up to the last of them.
    pub fn rate(&self) -> f64 {
        self.succeeded as f64 / self.last_success.as_secs_f64().max(1e-9)
    }

    pub fn answer_rate(&self) -> f64 {
        (self.succeeded + self.refused) as f64 / self.elapsed.as_secs_f64()
    }

    pub fn millis_at(&self, quantile: f64) -> f64 {
        self.latency_micros.value_at_quantile(quantile) as f64 / 1000.0
    }
}

pub async fn exchange<'a>(
    stream: &mut TcpStream,
    request: &[u8],
    buffer: &'a mut Vec<u8>,
) -> io::Result<Reply<'a>> {
    stream.write_all(request).await?;
    buffer.clear();
    let mut head = None;
    loop {
        buffer.reserve(2048);
        if stream.read_buf(buffer).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if head.is_none() {
            let mut headers = [httparse::EMPTY_HEADER; 16];
            let mut response = httparse::Response::new(&mut headers);
            if let httparse::Status::Complete(size) =
                response.parse(buffer).map_err(io::Error::other)?
            {
                let header = |name| {
                    response
                        .headers
                        .iter()
                        .find(|header| header.name == name)
                        .map(|header| header.value)
                };
                let length = header("content-length")
                    .and_then(|length| str::from_utf8(length).ok()?.parse().ok());
                let is_hit = header("cache-status").is_some_and(|status| status.ends_with(b"hit"));
                head = Some((
                    response.code.unwrap_or(0),
                    is_hit,
                    size,
                    size + length.unwrap_or(0_usize),
                ));
            }
        }
        if let Some((status, is_hit, start, end)) = head.filter(|(.., end)| buffer.len() >= *end) {
            return Ok(Reply { status, is_hit, body: &buffer[start..end] });
        }
    }
}

impl Load {
    pub fn new(ports: &[u16], connections: usize, length: Duration) -> Self {
        Self { ports: ports.into(), connections, length, requests: u64::MAX, rate: None }
    }

    pub fn up_to(self, requests: u64) -> Self {
        Self { requests, ..self }
    }

    pub async fn run(&self, make: impl Fn(&mut Request)) -> Figures {
        self.run_and_look(make, |_, _| {}).await
    }

    pub async fn run_and_look(
        &self,
        make: impl Fn(&mut Request),
        look: impl Fn(&Request, &Reply<'_>),
    ) -> Figures {
        let connect = async |connection: usize| {
            let stream =
                TcpStream::connect(("127.0.0.1", self.ports[connection % self.ports.len()]))
                    .await
                    .ok()?;
            stream.set_nodelay(true).ok().map(|()| stream)
        };
        let mut streams = Vec::new();
        for connection in 0..self.connections {
            streams.push(connect(connection).await);
        }
        let latency_micros = Histogram::new(3).expect("3 digits is a valid precision");
        let (elapsed, last_success) = Default::default();
        let figures = RefCell::new(Figures {
            succeeded: 0,
            refused: 0,
            failed: 0,
            hits: 0,
            latency_micros,
            elapsed,
            last_success,
        });
        let (began, sent) = (Instant::now(), std::cell::Cell::new(0));

        let client = async |(connection, mut stream): (usize, Option<TcpStream>)| {
            let (mut request, mut buffer) =
                (Request { connection, ..Request::default() }, Vec::new());
            while sent.get() < self.requests && began.elapsed() < self.length {
                request.number = sent.replace(sent.get() + 1);
                let mut due = Instant::now();
                if let Some(rate) = self.rate {
                    let now = std::mem::replace(
                        &mut due,
                        began + Duration::from_secs_f64(request.number as f64 / rate),
                    );
                    if due > now {
                        tokio::time::sleep_until(due.into()).await;
                        // The timer's own millisecond is not the server's doing.
                        due = Instant::now();
                    }
                }
                make(&mut request);
                let reply = match &mut stream {
                    Some(stream) => exchange(stream, &request.bytes, &mut buffer).await.ok(),
                    None => None,
                };
                let Some(reply) = reply else {
                    figures.borrow_mut().failed += 1;
                    tokio::time::sleep(Duration::from_millis(20)).await;
                    stream = connect(connection).await;
                    continue;
                };
                look(&request, &reply);
                let (mut figures, now) = (figures.borrow_mut(), Instant::now());
                match reply.status {
                    ..400 => {
                        (figures.succeeded, figures.last_success) =
                            (figures.succeeded + 1, now - began)
                    }
                    400..500 => figures.refused += 1,
                    _ => figures.failed += 1,
                }
                figures.hits += u64::from(reply.is_hit);
                let _ = figures.latency_micros.record((now - due).as_micros() as u64);
            }
        };
        let _ = tokio::time::timeout(
            self.length + GRACE,
            join_all(streams.into_iter().enumerate().map(client)),
        )
        .await;
        Figures { elapsed: began.elapsed(), ..figures.into_inner() }
    }
}
