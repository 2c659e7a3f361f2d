//! An established connection, as handed to a session.

use std::net::SocketAddr;
use std::{fmt, io};

use super::network::Stream;
use super::tls::TlsStream;
use crate::base::clock::mono_now;
use crate::runtime::wake::WaitSet;

/// By the time a session has it, its options are applied and any TLS handshake is over.
pub struct Connection {
    pub peer: SocketAddr,
    pub stream: Box<dyn Stream>,
    pub(super) tls: Option<Box<TlsStream>>,
    /// Plaintext that was read to route the connection. The session reads it again.
    pub(super) early: Vec<u8>,
}

impl Connection {
    pub(super) fn new(stream: Box<dyn Stream>, peer: SocketAddr) -> Self {
        Self { peer, stream, tls: None, early: Vec::new() }
    }

    /// Advances any TLS handshake, and returns whether it is complete.
    pub(super) fn handshake(&mut self) -> io::Result<bool> {
        self.stream.service(mono_now());
        self.tls.as_mut().map_or(Ok(true), |tls| tls.handshake(&mut self.stream))
    }

    /// Waits for the handshake's next step, or else for bytes to read.
    pub(super) fn wait_on(&self, waits: &mut WaitSet) {
        self.stream.wait_for_service(waits);
        match &self.tls {
            Some(tls) => tls.wait_on(&*self.stream, waits),
            None => self.stream.wait_readable(waits),
        }
    }
}

/// Leaves out what was read, which may hold a password.
impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("peer", &self.peer).finish_non_exhaustive()
    }
}
