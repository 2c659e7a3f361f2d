//! A TLS stream for a thread off the hot path. Reads and writes advance the handshake.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use super::network::Stream;
use super::tls::{Tls, TlsStream};
use crate::runtime::wake::WaitSet;

pub struct SecureStream {
    stream: Box<dyn Stream>,
    tls: Box<TlsStream>,
    is_open: bool,
}

impl SecureStream {
    pub fn new(stream: Box<dyn Stream>, peer: SocketAddr, tls: &Tls) -> io::Result<Self> {
        Ok(Self { stream, tls: tls.begin(&peer.ip().to_string())?, is_open: false })
    }

    fn open(&mut self) -> io::Result<()> {
        self.is_open = self.is_open || self.tls.handshake(&mut self.stream)?;
        self.is_open.then_some(()).ok_or(ErrorKind::WouldBlock.into())
    }

    /// Gives 0 once the peer has closed.
    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.open()?;
        self.tls.read(&mut self.stream, buffer)
    }

    /// Takes nothing until a read has finished the handshake.
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.is_open {
            true => self.tls.write(&mut *self.stream, bytes),
            false => Err(ErrorKind::WouldBlock.into()),
        }
    }

    pub fn flush(&mut self) -> io::Result<bool> {
        self.tls.flush(&mut *self.stream)
    }

    pub fn wait_on(&self, waits: &mut WaitSet, has_output: bool) {
        self.stream.wait_readable(waits);
        match self.is_open && has_output {
            true => self.stream.wait_writable(waits),
            false => self.tls.wait_on(&*self.stream, waits),
        }
    }
}

/// The closing alert also carries any earlier alert, which tells the peer why.
impl Drop for SecureStream {
    fn drop(&mut self) {
        self.tls.close(&mut *self.stream);
    }
}
