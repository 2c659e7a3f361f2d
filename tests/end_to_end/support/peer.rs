//! A FIX counterparty that a test scripts. It shares no code with the handler's sessions.
//!
//! Messages are written `35=8|17=1`. Whenever it reads, it answers test requests and resend
//! requests as a venue would; it does nothing in the background.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustls::{ClientConfig, ClientConnection};

use super::{TIMEOUT, wait_for};

/// A message from the handler, with `|` for SOH.
#[derive(Clone, Debug)]
pub struct Fields(pub String);

impl Fields {
    pub fn get(&self, tag: u32) -> Option<&str> {
        let start = format!("{tag}=");
        self.0.split('|').find_map(|field| field.strip_prefix(&start))
    }

    #[track_caller]
    pub fn number(&self, tag: u32) -> u64 {
        self.get(tag).unwrap_or_else(|| panic!("no {tag} in {}", self.0)).parse().unwrap()
    }

    pub fn is(&self, msg_type: &str) -> bool {
        self.get(35) == Some(msg_type)
    }
}

/// Puts a right BeginString, BodyLength and CheckSum around `35=...|`.
pub fn wrap(begin_string: &str, fields: &str) -> String {
    let text = format!("8={begin_string}|9={}|{fields}", fields.len()).replace('|', "\x01");
    format!("{text}10={:03}\x01", text.bytes().fold(0, u8::wrapping_add))
}

fn now() -> String {
    jiff::Timestamp::now().strftime("%Y%m%d-%H:%M:%S%.3f").to_string()
}

pub struct Peer {
    pub begin_string: &'static str,
    /// What it logs on with.
    pub logon: String,
    pub next_out: u64,
    /// With this it is a TLS client, of the server `handler.test`.
    pub tls: Option<Arc<ClientConfig>>,
    /// Everything read so far, over all connections.
    pub received: Vec<Fields>,
    sender: String,
    target: String,
    /// Application messages by number, each with its SendingTime.
    sent: BTreeMap<u64, (String, String)>,
    stream: Option<TcpStream>,
    pub tls_connection: Option<ClientConnection>,
    input: String,
}

impl Peer {
    pub fn new(sender: &str, target: &str) -> Self {
        Self {
            begin_string: "FIX.4.4",
            logon: "35=A|98=0|108=30".to_owned(),
            next_out: 1,
            tls: None,
            received: Vec::new(),
            sender: sender.to_owned(),
            target: target.to_owned(),
            sent: BTreeMap::new(),
            stream: None,
            tls_connection: None,
            input: String::new(),
        }
    }

    /// Connects, and sends nothing.
    #[track_caller]
    pub fn dial(&mut self, port: u16) {
        self.hang_up();
        let connect = || TcpStream::connect((Ipv4Addr::LOCALHOST, port)).ok();
        self.attach(wait_for("the handler to listen", connect));
    }

    /// As the initiator. Gives the handler's Logon.
    #[track_caller]
    pub fn log_on(&mut self, port: u16) -> Fields {
        self.dial(port);
        self.send(&self.logon.clone());
        self.expect("A")
    }

    /// As the acceptor. Gives the handler's Logon.
    #[track_caller]
    pub fn accept_logon(&mut self, listener: &TcpListener) -> Fields {
        self.hang_up();
        listener.set_nonblocking(true).unwrap();
        self.attach(wait_for("the handler to connect", || listener.accept().ok()).0);
        let logon = self.expect("A");
        self.send(&self.logon.clone());
        logon
    }

    fn attach(&mut self, stream: TcpStream) {
        stream.set_nodelay(true).and(stream.set_write_timeout(Some(TIMEOUT))).unwrap();
        self.stream = Some(stream);
        let connect = |tls| ClientConnection::new(tls, "handler.test".try_into().unwrap()).unwrap();
        self.tls_connection = self.tls.clone().map(connect);
    }

    /// Once this returns, the handler has dealt with everything sent before.
    #[track_caller]
    pub fn log_out(&mut self) {
        self.settle();
        self.send("35=5");
        self.expect("5");
        self.wait_for_hang_up();
    }

    pub fn hang_up(&mut self) {
        self.stream = None;
        self.input.clear();
    }

    /// Numbers the message and keeps it for resends, without sending it. Gives its wire form.
    pub fn compose(&mut self, message: &str) -> String {
        let (number, time) = (self.next_out, now());
        self.next_out += 1;
        let wire = self.frame(message, &format!("34={number}|52={time}"));
        if !matches!(message.as_bytes()[3..], [b'0'..=b'5' | b'A'] | [b'0'..=b'5' | b'A', b'|', ..])
        {
            self.sent.insert(number, (message.to_owned(), time));
        }
        wire
    }

    fn frame(&self, message: &str, header: &str) -> String {
        let (msg_type, body) = message.split_at(message.find('|').unwrap_or(message.len()));
        let Self { sender, target, .. } = self;
        wrap(self.begin_string, &format!("{msg_type}|49={sender}|56={target}|{header}{body}|"))
    }

    pub fn send(&mut self, message: &str) {
        self.send_all([message]);
    }

    /// In one write.
    pub fn send_all(&mut self, messages: impl IntoIterator<Item = impl AsRef<str>>) {
        let wire: String = messages.into_iter().map(|text| self.compose(text.as_ref())).collect();
        self.send_raw(wire);
    }

    /// As on a real network, what is sent to a dead connection is lost in silence.
    pub fn send_raw(&mut self, bytes: impl AsRef<[u8]>) {
        let Some(stream) = &mut self.stream else { return };
        let _ = match &mut self.tls_connection {
            Some(tls) => {
                let mut stream = rustls::Stream::new(tls, stream);
                stream.write_all(bytes.as_ref()).and_then(|()| stream.flush())
            }
            None => stream.write_all(bytes.as_ref()),
        };
    }

    /// Reads up to the next message of this type.
    #[track_caller]
    pub fn expect(&mut self, msg_type: &str) -> Fields {
        self.read_until(&format!("35={msg_type}"), |message| message.is(msg_type))
    }

    #[track_caller]
    pub fn read_until(&mut self, what: &str, mut wanted: impl FnMut(&Fields) -> bool) -> Fields {
        let started = Instant::now();
        while let Some(message) = self.read(TIMEOUT.saturating_sub(started.elapsed())) {
            if wanted(&message) {
                return message;
            }
        }
        let why = if self.is_connected() { "gave up" } else { "disconnected while" };
        let last = &self.received[self.received.len().saturating_sub(5)..];
        panic!("{why} waiting for {what}; the last messages were {last:#?}");
    }

    /// Waits until the handler has taken in everything sent so far, resends included.
    #[track_caller]
    pub fn settle(&mut self) {
        // A resend fills the test request's place with a gap fill, so it is asked again.
        loop {
            let id = self.next_out.to_string();
            self.send(&format!("35=1|112={id}"));
            let answers = |message: &Fields| message.is("2") || message.get(112) == Some(&id);
            if self.read_until("a heartbeat", answers).is("0") {
                return;
            }
        }
    }

    #[track_caller]
    pub fn wait_for_hang_up(&mut self) {
        let started = Instant::now();
        while self.read(TIMEOUT.saturating_sub(started.elapsed())).is_some() {}
        assert!(!self.is_connected(), "gave up waiting for the handler to disconnect");
    }

    /// False once a read has found the connection closed.
    pub fn is_connected(&self) -> bool {
        self.stream.is_some()
    }

    /// The next message, unless `patience` runs out or the connection ends.
    pub fn read(&mut self, patience: Duration) -> Option<Fields> {
        let length = loop {
            let length = self.input.find("|10=").map(|at| at + "|10=000|".len());
            if let Some(length) = length.filter(|&length| length <= self.input.len()) {
                break length;
            }
            let (stream, mut bytes) = (self.stream.as_mut()?, [0; 4096]);
            stream.set_read_timeout(Some(patience.max(Duration::from_micros(1)))).unwrap();
            let outcome = match &mut self.tls_connection {
                Some(tls) => rustls::Stream::new(tls, stream).read(&mut bytes),
                None => stream.read(&mut bytes),
            };
            match outcome.map_err(|error| error.kind()) {
                Ok(count @ 1..) => {
                    self.input += &String::from_utf8_lossy(&bytes[..count]).replace('\x01', "|")
                }
                Err(ErrorKind::Interrupted) => {}
                Err(ErrorKind::WouldBlock) => return None,
                _ => self.hang_up(),
            }
        };
        let message = Fields(self.input.drain(..length).collect());
        match message.get(35) {
            Some("1") => self.send(&format!("35=0|112={}", message.get(112).unwrap())),
            Some("2") => self.resend(message.number(7), message.number(16)),
            _ => {}
        }
        self.received.push(message.clone());
        Some(message)
    }

    fn resend(&mut self, first: u64, last: u64) {
        let end = if last == 0 { self.next_out } else { self.next_out.min(last + 1) };
        let (mut wire, mut next, now) = (String::new(), first, now());
        let again = |number: u64, message: &str, time: &str| {
            self.frame(message, &format!("34={number}|43=Y|52={now}|122={time}"))
        };
        let gap_fill = |from, to| match from < to {
            true => again(from, &format!("35=4|123=Y|36={to}"), &now),
            false => String::new(),
        };
        for (&number, (message, time)) in self.sent.range(first..end.max(first)) {
            wire += &(gap_fill(next, number) + &again(number, message, time));
            next = number + 1;
        }
        wire += &gap_fill(next, end);
        self.send_raw(wire);
    }
}
