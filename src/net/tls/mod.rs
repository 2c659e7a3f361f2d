//! TLS: a configuration of rustls made from the session file's keys, and streams made from that.

mod cipher;
mod expiry;
mod files;
mod framing;
mod pinned;
mod policy;
mod records;
mod secrets;
mod signature_checks;
mod stream;
mod unverified;

use std::io;
use std::path::Path;
use std::sync::Arc;

pub use expiry::{Expiry, expiries};
use policy::Policy;
use rustls::client::{Resumption, WebPkiServerVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::ServerName;
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::{ClientConfig, ClientConnection, ServerConfig, ServerConnection};
use secrets::TrafficSecrets;
pub(super) use stream::TlsStream;

use super::settings::TlsSettings;
use crate::base::config_error::ConfigError;

/// One role's TLS configuration, with every file read and checked.
///
/// Neither role resumes sessions, so each connection's certificate is checked afresh.
#[derive(Clone, Debug)]
pub struct Tls(Role);

#[derive(Clone, Debug)]
enum Role {
    Client { config: Arc<ClientConfig>, server_name: Option<ServerName<'static>> },
    Server(Arc<ServerConfig>),
}

impl Tls {
    pub fn client(settings: &TlsSettings) -> Result<Self, ConfigError> {
        let Policy { provider, versions } = Policy::new(settings)?;
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&versions)
            .map_err(unusable)?;
        let revoked = files::revocation_lists(settings)?;
        let builder = if settings.verify_peer {
            let roots = match settings.authorities.as_slice() {
                [] => files::system_roots()?,
                paths => files::authorities(paths)?,
            };
            let verifier = WebPkiServerVerifier::builder_with_provider(roots, provider.clone())
                .with_crls(revoked)
                .allow_unknown_revocation_status()
                .enforce_revocation_expiration();
            builder.with_webpki_verifier(verifier.build().map_err(unusable_list)?)
        } else {
            let verifier =
                unverified::AnyServer { algorithms: provider.signature_verification_algorithms };
            builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
        };
        let mut config = match files::identity(settings, &provider)? {
            Some(identity) => builder.with_client_cert_resolver(identity),
            None => builder.with_no_client_auth(),
        };
        config.resumption = Resumption::disabled();
        let server_name = settings.server_name.as_deref().map(|name| {
            server_name(name).map_err(|error| ConfigError::new(format!("SSLServerName: {error}")))
        });
        Ok(Self(Role::Client { config: Arc::new(config), server_name: server_name.transpose()? }))
    }

    pub fn server(settings: &TlsSettings) -> Result<Self, ConfigError> {
        let Policy { provider, versions } = Policy::new(settings)?;
        let identity = files::identity(settings, &provider)?
            .ok_or_else(|| ConfigError::new("an acceptor with TLS needs ServerCertificateFile"))?;
        let mut config = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&versions)
            .map_err(unusable)?
            .with_client_cert_verifier(client_verifier(settings, provider)?)
            .with_cert_resolver(identity);
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(Self(Role::Server(Arc::new(config))))
    }

    /// A client and a server that admit only the certificate in `file`, which also holds its key.
    pub fn pinned(file: &Path) -> Result<[Self; 2], ConfigError> {
        let (client, server) = pinned::configure(file)?;
        let client = Role::Client { config: Arc::new(client), server_name: None };
        Ok([Self(client), Self(Role::Server(Arc::new(server)))])
    }

    /// Begins a handshake. A client expects a certificate for `peer`, unless SSLServerName is set.
    pub(super) fn begin(&self, peer: &str) -> io::Result<Box<TlsStream>> {
        let secrets = Arc::new(TrafficSecrets::default());
        let connection = match &self.0 {
            Role::Client { config, server_name: fixed } => {
                let name = fixed.clone().map_or_else(|| server_name(peer), Ok)?;
                let mut config = ClientConfig::clone(config);
                (config.key_log, config.enable_secret_extraction) = (secrets.clone(), true);
                ClientConnection::new(config.into(), name).map(Into::into)
            }
            Role::Server(config) => {
                let mut config = ServerConfig::clone(config);
                (config.key_log, config.enable_secret_extraction) = (secrets.clone(), true);
                ServerConnection::new(config.into()).map(Into::into)
            }
        };
        Ok(Box::new(TlsStream::new(connection.map_err(io::Error::other)?, secrets)))
    }
}

fn client_verifier(
    settings: &TlsSettings,
    provider: Arc<CryptoProvider>,
) -> Result<Arc<dyn rustls::server::danger::ClientCertVerifier>, ConfigError> {
    let revoked = files::revocation_lists(settings)?;
    if !settings.verify_peer {
        return Ok(WebPkiClientVerifier::no_client_auth());
    }
    if settings.authorities.is_empty() {
        return Err(ConfigError::new(
            "checking client certificates needs CertificationAuthoritiesFile or \
             CertificationAuthoritiesDirectory",
        ));
    }
    let roots = files::authorities(&settings.authorities)?;
    WebPkiClientVerifier::builder_with_provider(roots, provider)
        .with_crls(revoked)
        .allow_unknown_revocation_status()
        .enforce_revocation_expiration()
        .build()
        .map_err(unusable_list)
}

fn server_name(name: &str) -> io::Result<ServerName<'static>> {
    ServerName::try_from(name.to_owned())
        .map_err(|_| io::Error::other(format!("'{name}' is neither a DNS name nor an IP address")))
}

fn unusable(error: rustls::Error) -> ConfigError {
    ConfigError::new(format!("the TLS settings cannot be used: {error}"))
}

/// Blames a revocation list, the only input that can fail a verifier whose roots are not empty.
fn unusable_list(error: rustls::client::VerifierBuilderError) -> ConfigError {
    ConfigError::new(format!("CertificateRevocationListFile or Directory: {error}"))
}

#[cfg(test)]
mod tests;
