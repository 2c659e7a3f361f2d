//! Many clients on one thread. Each subscribes to its cid's channel, publishes, and waits.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::time::{Duration, Instant};

use crate::Result;

const WARM_UP: Duration = Duration::from_secs(1);
const PATIENCE_MILLIS: c_int = 10_000;

#[derive(Clone, Copy)]
#[repr(C)]
#[cfg_attr(target_arch = "x86_64", repr(packed))]
struct Event {
    kinds: u32,
    client: u64,
}

const EPOLLIN: u32 = 1;
const EPOLL_CTL_ADD: c_int = 1;

// `poll` would visit every socket at each call, on a CPU that the servers share.
unsafe extern "C" {
    safe fn epoll_create1(flags: c_int) -> c_int;
    safe fn epoll_ctl(epoll: c_int, operation: c_int, fd: c_int, event: &Event) -> c_int;
    fn epoll_wait(epoll: c_int, events: *mut Event, count: c_int, millis: c_int) -> c_int;
}

fn checked(outcome: c_int) -> io::Result<c_int> {
    if outcome < 0 { Err(io::Error::last_os_error()) } else { Ok(outcome) }
}

struct Client {
    number: usize,
    socket: TcpStream,
    unread: String,
    asked: u64,
    /// The cid that it waits on, and since when.
    awaited: Option<(String, Instant)>,
}

impl Client {
    fn connect(port: u16, number: usize) -> Result<Self> {
        let mut socket = TcpStream::connect(("127.0.0.1", port))?;
        socket.set_nodelay(true)?;
        // RESP3 lets a subscribed connection publish.
        socket.write_all(b"HELLO 3\r\n")?;
        Ok(Self { number, socket, unread: String::new(), asked: 0, awaited: None })
    }

    fn ask(&mut self) -> Result<()> {
        self.asked += 1;
        let (number, cid) = (self.number, format!("c{}-{}", self.number, self.asked));
        let request =
            format!(r#"{{"cid":"{cid}","message":"35=R|131={cid}|146=1|55=SYM{number}"}}"#);
        let commands = format!(
            "UNSUBSCRIBE\r\nSUBSCRIBE fixfeed:response:{cid}\r\nPUBLISH fixfeed:request '{request}'\r\n"
        );
        self.awaited = Some((cid, Instant::now()));
        Ok(self.socket.write_all(commands.as_bytes())?)
    }

    /// The round trip's time, once the reply has come.
    fn read(&mut self, buffer: &mut [u8]) -> Result<Option<Duration>> {
        match self.socket.read(buffer)? {
            0 => return Err("Redis closed a connection".into()),
            count => self.unread += str::from_utf8(&buffer[..count])?,
        }
        let whole = self.unread.rfind('\n').map_or(0, |at| at + 1);
        let mut took = None;
        // A reply is one line of JSON, and an error from Redis starts with a dash.
        for line in self.unread[..whole].lines().filter(|line| line.starts_with(['{', '-'])) {
            let (cid, since) = self.awaited.take().ok_or_else(|| format!("unasked for: {line}"))?;
            took = Some(since.elapsed());
            let start = format!(r#"{{"cid":"{cid}","status":"FIX_RECEIVED","msgType":"S""#);
            let fields = [format!("|131={cid}|"), format!("|55=SYM{}|", self.number)];
            if !line.starts_with(&start) || !fields.iter().all(|field| line.contains(field)) {
                return Err(format!("a wrong reply for {cid}: {line}").into());
            }
        }
        self.unread.drain(..whole);
        Ok(took)
    }
}

/// The times of the requests made in `span`, after the warm-up. Every one is waited for.
pub fn drive(port: u16, count: usize, span: Duration) -> Result<Vec<Duration>> {
    let mut clients = (0..count).map(|n| Client::connect(port, n)).collect::<Result<Vec<_>>>()?;
    // SAFETY: the descriptor was just opened and has no other owner.
    let owned = unsafe { OwnedFd::from_raw_fd(checked(epoll_create1(0))?) };
    let epoll = owned.as_raw_fd();
    let mut events: Vec<_> =
        (0..count as u64).map(|client| Event { kinds: EPOLLIN, client }).collect();
    for (client, event) in clients.iter().zip(&events) {
        checked(epoll_ctl(epoll, EPOLL_CTL_ADD, client.socket.as_raw_fd(), event))?;
    }
    let (mut buffer, mut times) = (vec![0; 16 << 10], Vec::with_capacity(1 << 20));
    clients.iter_mut().try_for_each(Client::ask)?;
    let start = Instant::now() + WARM_UP;
    let mut waiting = count;
    while waiting > 0 {
        // SAFETY: `events` holds that many entries.
        let ready =
            unsafe { epoll_wait(epoll, events.as_mut_ptr(), count as c_int, PATIENCE_MILLIS) };
        if checked(ready)? == 0 {
            return Err(format!("{waiting} clients got no reply").into());
        }
        for event in &events[..ready as usize] {
            let client = &mut clients[event.client as usize];
            let Some(took) = client.read(&mut buffer)? else { continue };
            let now = Instant::now();
            if now - took >= start {
                times.push(took);
            }
            if now < start + span {
                client.ask()?;
            } else {
                waiting -= 1;
            }
        }
    }
    if times.is_empty() { Err("no request was made after the warm-up".into()) } else { Ok(times) }
}
