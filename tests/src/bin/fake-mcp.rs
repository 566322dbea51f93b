//! The process of a `FakeMcp`: joins its standard streams to the socket named by its argument, and
//! ends when that closes.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

fn main() -> io::Result<()> {
    // The listing holds a descriptor of its own.
    let descriptors = std::fs::read_dir("/dev/fd")?.count() - 1;
    let env: BTreeMap<_, _> = std::env::vars().collect();
    let child = env.get("CHILD").and_then(|pid| pid.parse().ok());
    let pids: Vec<u32> = std::iter::once(std::process::id()).chain(child).collect();

    let socket = UnixStream::connect(std::env::args().nth(1).expect("the path of a socket"))?;
    let mut upstream = socket.try_clone()?;
    writeln!(upstream, "{}", serde_json::json!([pids, env, descriptors]))?;
    std::thread::spawn(move || {
        let _ = pump(io::stdin(), &upstream);
        upstream.shutdown(Shutdown::Write)
    });
    pump(socket, io::stdout())
}

/// `io::copy` would splice, which holds a pipe's lock while it waits.
fn pump(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = [0; 8192];
    while let count @ 1.. = from.read(&mut buffer)? {
        to.write_all(&buffer[..count])?;
    }
    Ok(())
}
