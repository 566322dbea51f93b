//! A stdio MCP server whose one tool, `try`, does `what` to `target` and says how that went. It needs
//! nothing but its standard streams, so it runs in any sandbox.

use std::io::{self, BufRead, Write};
use std::net::{TcpStream, UdpSocket};
use std::os::unix::net::UnixStream;
use std::{env, fs};

use serde_json::{Value, json};

fn main() -> io::Result<()> {
    for line in io::stdin().lock().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let result = match request["method"].as_str() {
            Some("initialize") => json!({
                "protocolVersion": "2025-11-25",
                "capabilities": { "tools": {} },
                "serverInfo": { "name": "reach", "version": "1" },
            }),
            Some("tools/list") => json!({ "tools": [{ "name": "try", "inputSchema": {} }] }),
            Some("tools/call") => {
                let text = |key| request["params"]["arguments"][key].as_str().unwrap_or_default();
                let outcome = match attempt(text("what"), text("target")) {
                    Ok(found) => format!("done {found}"),
                    Err(error) => format!("failed {:?}", error.kind()),
                };
                json!({ "content": [{ "type": "text", "text": outcome }] })
            }
            _ => continue,
        };
        println!("{}", json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }));
    }
    Ok(())
}

fn attempt(what: &str, target: &str) -> io::Result<String> {
    match what {
        "variable" => return env::var(target).map_err(|_| io::ErrorKind::NotFound.into()),
        "read" => drop(fs::read(target)?),
        "write" => fs::write(target, "written")?,
        "tcp" => drop(TcpStream::connect(target)?),
        "udp" => drop(UdpSocket::bind("127.0.0.1:0")?.send_to(b"sent", target)?),
        "control" => {
            let mut socket = UnixStream::connect(target)?;
            writeln!(socket, r#"{{"command":"pairings"}}"#)?;
            return io::read_to_string(socket);
        }
        _ => return Err(io::ErrorKind::InvalidInput.into()),
    }
    Ok(String::new())
}
