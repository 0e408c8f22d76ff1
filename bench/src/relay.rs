//! Puts a server at a distance: a TCP relay that adds a fixed time to each round trip.
//!
//! It uses threads, because tokio's timers are no finer than a millisecond.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

/// Starts a relay to `server_port` that lasts as long as the process, and returns its port.
pub fn start(server_port: u16, delay: Duration) -> io::Result<u16> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let port = listener.local_addr()?.port();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            thread::spawn(move || relay(&client, server_port, delay));
        }
    });
    Ok(port)
}

/// Requests carry the whole delay. That costs half the timers, and a round trip takes as long.
fn relay(mut client: &TcpStream, server_port: u16, delay: Duration) -> io::Result<()> {
    let mut server = &TcpStream::connect(("127.0.0.1", server_port))?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (send_later, on_the_way) = mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(move || {
            each_chunk(client, |chunk| {
                send_later.send((Instant::now() + delay, chunk.to_vec())).map_err(io::Error::other)
            })
        });
        scope.spawn(move || {
            for (due, chunk) in on_the_way {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                server.write_all(&chunk)?;
            }
            server.shutdown(Shutdown::Both)
        });
        let _ = each_chunk(server, |chunk| client.write_all(chunk));
        client.shutdown(Shutdown::Both)
    })
}

fn each_chunk(
    mut from: &TcpStream,
    mut pass_on: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 16];
    loop {
        match from.read(&mut buffer)? {
            0 => return Ok(()),
            size => pass_on(&buffer[..size])?,
        }
    }
}
