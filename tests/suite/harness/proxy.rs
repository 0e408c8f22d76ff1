//! A TCP proxy that holds, drops and cuts traffic, so that tests order events without sleeping.

use std::io;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{oneshot, watch};

use super::TIMEOUT;

#[derive(Clone)]
pub struct Proxy {
    pub port: u16,
    shared: Arc<Shared>,
}

struct Shared {
    state: watch::Sender<State>,
    traps: Mutex<Vec<Armed>>,
    counters: Mutex<Vec<(&'static str, usize)>>,
    chokes_on: OnceLock<&'static str>,
    rewrites: OnceLock<[&'static str; 2]>,
}

#[derive(Clone, Copy)]
struct State {
    target: u16,
    is_cut: bool,
    is_silent: bool,
    handshake_delay: Duration,
    /// Connections from an earlier generation are closed.
    generation: u32,
}

/// Where a trap stops the exchange.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    /// The server has not seen the request.
    Request,
    /// The server has answered, and the client has not heard.
    Reply,
}

struct Armed {
    pattern: &'static str,
    side: Side,
    sprung: oneshot::Sender<()>,
    release: oneshot::Receiver<oneshot::Sender<()>>,
}

/// Holds one connection at the first request that contains a pattern. Dropping it cuts that connection.
pub struct Trap {
    sprung: oneshot::Receiver<()>,
    has_sprung: bool,
    release: oneshot::Sender<oneshot::Sender<()>>,
}

impl Trap {
    pub async fn sprung(&mut self) {
        tokio::time::timeout(TIMEOUT, &mut self.sprung)
            .await
            .expect("the trap was never sprung")
            .unwrap();
        self.has_sprung = true;
    }

    /// Lets the traffic go on. A held request reaches the server even if its client has gone, and
    /// this returns once the server has answered it.
    pub async fn release(self) {
        let Self { mut sprung, has_sprung, release } = self;
        sprung.close();
        let never_sprung = !has_sprung && sprung.try_recv().is_err();
        let (done, delivered) = oneshot::channel();
        if !never_sprung && release.send(done).is_ok() {
            let _ = delivered.await;
        }
    }
}

fn contains(bytes: &[u8], pattern: &str) -> bool {
    memchr::memmem::find(bytes, pattern.as_bytes()).is_some()
}

impl Proxy {
    pub async fn to(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let state = watch::Sender::new(State {
            target,
            is_cut: false,
            is_silent: false,
            handshake_delay: Duration::ZERO,
            generation: 0,
        });
        let shared = Arc::new(Shared {
            state,
            traps: Mutex::default(),
            counters: Mutex::default(),
            chokes_on: OnceLock::new(),
            rewrites: OnceLock::new(),
        });
        let proxy = Self { port: listener.local_addr().unwrap().port(), shared: shared.clone() };
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(shared.clone().serve(client));
            }
        });
        proxy
    }

    /// Closes every connection, and each new one.
    pub fn cut(&self) {
        self.shared
            .state
            .send_modify(|state| (state.is_cut, state.generation) = (true, state.generation + 1));
    }

    /// Leaves connections open, and passes nothing on until `heal`.
    pub fn go_silent(&self) {
        self.shared.state.send_modify(|state| state.is_silent = true);
    }

    pub fn heal(&self) {
        self.shared.state.send_modify(|state| (state.is_cut, state.is_silent) = (false, false));
    }

    /// Never passes on a reply that contains the pattern, or anything after it on that connection.
    pub fn choke_on(&self, pattern: &'static str) {
        self.shared.chokes_on.set(pattern).unwrap();
    }

    /// Replaces a text in replies with another of the same length.
    pub fn rewrite(&self, text: &'static str, with: &'static str) {
        self.shared.rewrites.set([text, with]).unwrap();
    }

    /// Has each new connection wait so long before anything passes.
    pub fn delay_handshakes(&self, delay: Duration) {
        self.shared.state.send_modify(|state| state.handshake_delay = delay);
    }

    /// For new connections only, as when a name in DNS moves.
    pub fn point_to(&self, target: u16) {
        self.shared.state.send_modify(|state| state.target = target);
    }

    /// For all connections.
    pub fn switch_to(&self, target: u16) {
        self.shared
            .state
            .send_modify(|state| (state.target, state.generation) = (target, state.generation + 1));
    }

    pub fn trap(&self, side: Side, pattern: &'static str) -> Trap {
        let ((sprung, on_sprung), (release, on_release)) = (oneshot::channel(), oneshot::channel());
        self.shared.traps.lock().unwrap().push(Armed {
            pattern,
            side,
            sprung,
            release: on_release,
        });
        Trap { sprung: on_sprung, has_sprung: false, release }
    }

    /// Returns a function that says how many requests have contained the pattern from now on.
    pub fn count(&self, pattern: &'static str) -> impl Fn() -> usize + use<> {
        let shared = self.shared.clone();
        let mut counters = self.shared.counters.lock().unwrap();
        let place = counters.len();
        counters.push((pattern, 0));
        move || shared.counters.lock().unwrap()[place].1
    }
}

impl Shared {
    async fn serve(self: Arc<Self>, client: TcpStream) -> io::Result<()> {
        let mut state = self.state.subscribe();
        let began = *state.borrow();
        if began.is_cut {
            return Ok(());
        }
        if !began.handshake_delay.is_zero() {
            tokio::time::sleep(began.handshake_delay).await;
        }
        let server = TcpStream::connect(("127.0.0.1", began.target)).await?;
        tokio::select! {
            result = self.relay(client, server) => result,
            _ = state.wait_for(|state| state.generation != began.generation) => Ok(()),
        }
    }

    async fn relay(&self, mut client: TcpStream, mut server: TcpStream) -> io::Result<()> {
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let (mut request, mut reply) = (vec![0; 1 << 16], vec![0; 1 << 16]);
        let mut state = self.state.subscribe();
        loop {
            let (from_client, size) = tokio::select! {
                size = client.read(&mut request) => (true, size?),
                size = server.read(&mut reply) => (false, size?),
            };
            let _ = state.wait_for(|state| !state.is_silent).await;
            if size == 0 {
                return Ok(());
            }
            if !from_client {
                if self.chokes_on.get().is_some_and(|pattern| contains(&reply[..size], pattern)) {
                    return tokio::io::copy(&mut client, &mut tokio::io::sink()).await.map(drop);
                }
                if let Some([text, with]) = self.rewrites.get()
                    && let Some(start) = memchr::memmem::find(&reply[..size], text.as_bytes())
                {
                    reply[start..][..text.len()].copy_from_slice(with.as_bytes());
                }
                client.write_all(&reply[..size]).await?;
                continue;
            }
            let request = &request[..size];
            let Some(Armed { side, sprung, mut release, .. }) = self.inspect(request) else {
                server.write_all(request).await?;
                continue;
            };
            let mut hold = Some(async {
                let _ = sprung.send(());
                (&mut release).await.map_err(io::Error::other)
            });
            let mut released = None;
            if let Some(hold) = hold.take_if(|_| side == Side::Request) {
                released = Some(hold.await?);
            }
            server.write_all(request).await?;
            let size = server.read(&mut reply).await?;
            if let Some(hold) = hold {
                released = Some(hold.await?);
            }
            drop(released);
            client.write_all(&reply[..size]).await?;
        }
    }

    fn inspect(&self, request: &[u8]) -> Option<Armed> {
        // An instance tries every command on a key of this name four times a second.
        if contains(request, ":probe\r\n") {
            return None;
        }
        for (pattern, count) in self.counters.lock().unwrap().iter_mut() {
            *count += usize::from(contains(request, pattern));
        }
        let mut traps = self.traps.lock().unwrap();
        traps.retain(|trap| !trap.sprung.is_closed());
        let place = traps.iter().position(|trap| contains(request, trap.pattern))?;
        Some(traps.remove(place))
    }
}
