//! The floor: a thread that answers every request at once. It stores nothing and speaks no FIX, so
//! its round trips are what Redis and the clients cost by themselves.

use std::fmt::Write as _;
use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpStream;
use std::thread;

use crate::Result;

/// Returns once it is subscribed. It ends when Redis does.
pub fn start(port: u16) -> Result<()> {
    let mut socket = TcpStream::connect(("127.0.0.1", port))?;
    socket.set_nodelay(true)?;
    socket.write_all(b"HELLO 3\r\nSUBSCRIBE fixfeed:request\r\n")?;
    let mut reader = BufReader::with_capacity(64 << 10, socket);
    let mut lines = (&mut reader).lines();
    while lines.next().ok_or("Redis closed a connection")?? != "fixfeed:request" {}
    thread::spawn(move || answer(reader));
    Ok(())
}

fn answer(mut reader: BufReader<TcpStream>) -> io::Result<()> {
    let (mut line, mut commands) = (String::new(), String::new());
    while reader.read_line(&mut line)? > 0 {
        if let Some((cid, message)) = parts(&line) {
            let _ = write!(
                commands,
                "PUBLISH fixfeed:response:{cid} '{{\"cid\":\"{cid}\",\"status\":\"FIX_RECEIVED\",\
                 \"msgType\":\"S\",\"message\":\"{message}|\"}}'\r\n"
            );
        }
        line.clear();
        if reader.buffer().is_empty() && !commands.is_empty() {
            reader.get_mut().write_all(commands.as_bytes())?;
            commands.clear();
        }
    }
    Ok(())
}

/// A request's cid and message.
fn parts(line: &str) -> Option<(&str, &str)> {
    line.strip_prefix(r#"{"cid":""#)?.strip_suffix("\"}\r\n")?.split_once(r#"","message":""#)
}
