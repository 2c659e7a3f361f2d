//! Takes a connection's keys over from rustls, once its handshake is complete.

use std::sync::OnceLock;

use ring::hkdf::{HKDF_SHA256, HKDF_SHA384, KeyType, Prk};
use rustls::{Connection, Error, KeyLog, SupportedCipherSuite};

use super::cipher::Cipher;

const LABELS: [&str; 2] = ["CLIENT_TRAFFIC_SECRET_0", "SERVER_TRAFFIC_SECRET_0"];

/// The secrets of one connection of TLS 1.3, in the order of [`LABELS`]. rustls gives them only
/// through its `KeyLog`, and would allocate if it derived the later keys itself.
#[derive(Debug, Default)]
pub struct TrafficSecrets([OnceLock<Prk>; 2]);

pub struct Keys {
    pub sending: Cipher,
    pub receiving: Cipher,
    /// How many records one key may safely protect.
    pub record_limit: u64,
    pub is_client: bool,
}

impl KeyLog for TrafficSecrets {
    fn log(&self, label: &str, _client_random: &[u8], secret: &[u8]) {
        if let Some(index) = LABELS.iter().position(|&it| it == label) {
            let hash = if secret.len() == HKDF_SHA384.len() { HKDF_SHA384 } else { HKDF_SHA256 };
            self.0[index].get_or_init(|| Prk::new_less_safe(hash, secret));
        }
    }
}

impl TrafficSecrets {
    pub fn keys(&self, connection: Connection) -> Result<Keys, Error> {
        let is_client = matches!(connection, Connection::Client(_));
        let suite = connection.negotiated_cipher_suite().ok_or(Error::HandshakeNotComplete)?;
        let (common, is_tls13) = match suite {
            SupportedCipherSuite::Tls12(suite) => (&suite.common, false),
            SupportedCipherSuite::Tls13(suite) => (&suite.common, true),
        };
        let secret = |of_client: bool| {
            let secret = self.0[usize::from(!of_client)].get().cloned();
            is_tls13.then(|| secret.ok_or(Error::HandshakeNotComplete)).transpose()
        };
        let first = connection.dangerous_extract_secrets()?;
        Ok(Keys {
            sending: Cipher::new(first.tx, secret(is_client)?),
            receiving: Cipher::new(first.rx, secret(!is_client)?),
            record_limit: common.confidentiality_limit,
            is_client,
        })
    }
}
