//! The fleet's certificate authority. It is derived from the master key, so every replica has it and none stores it.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use base64::prelude::*;
use qod_protocol::Secret;
use qod_protocol::control::{NodeReport, NodeState, Report};
use qod_protocol::fleet::{self, Join, Membership, Peer};
use rcgen::{
    BasicConstraints, CertificateParams, CertificateSigningRequestParams, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, PKCS_ED25519,
};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};

use crate::error::{Error, Result};
use crate::service::Service;
use crate::vault::Vault;

/// What stands before the seed in an Ed25519 private key (RFC 8410).
const PKCS8_HEADER: [u8; 16] = [0x30, 0x2e, 2, 1, 0, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 4, 0x22, 4, 0x20];

pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    /// The same at every start, since Ed25519 signs without randomness.
    certificate: CertificateDer<'static>,
    host_lifetime: Duration,
}

impl Authority {
    pub fn new(vault: &Vault, host_lifetime: Duration) -> Result<Self> {
        let key = PrivatePkcs8KeyDer::from([&PKCS8_HEADER[..], &vault.fingerprint(&["fleet authority"])].concat());
        let key = KeyPair::from_pkcs8_der_and_sign_algo(&key, &PKCS_ED25519).map_err(Error::internal)?;
        let mut parameters = CertificateParams::default();
        parameters.distinguished_name.push(DnType::CommonName, "qod fleet");
        parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        let certificate = parameters.self_signed(&key).map_err(Error::internal)?.der().clone();
        Ok(Self { issuer: Issuer::new(parameters, key), certificate, host_lifetime })
    }

    /// For the fleet listener. A client may come with no certificate, to ask for one.
    pub fn server_config(&self) -> Result<ServerConfig, axum::BoxError> {
        let key = KeyPair::generate()?;
        let mut parameters = CertificateParams::new([fleet::MANAGER_NAME.to_owned()])?;
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let chain = vec![parameters.signed_by(&key, &self.issuer)?.der().clone()];

        let provider = CryptoProvider::get_default().ok_or("the process has no TLS provider")?;
        let mut roots = RootCertStore::empty();
        roots.add(self.certificate.clone())?;
        let hosts = WebPkiClientVerifier::builder_with_provider(Arc::new(roots), provider.clone());
        let mut config = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_client_cert_verifier(hosts.allow_unauthenticated().build()?)
            .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
        // A resumed session would outlast its certificate.
        config.send_tls13_tickets = 0;
        Ok(config)
    }
}

impl Service {
    pub fn join_token(&self) -> Secret {
        let authority = BASE64_URL_SAFE_NO_PAD.encode(&self.authority.certificate);
        format!("{}{authority}.{}", fleet::TOKEN_PREFIX, self.fleet_token.expose()).into()
    }

    pub fn admit_host(&self, join: &Join) -> Result<Membership> {
        let request = CertificateSigningRequestParams::from_pem(&join.request)
            .map_err(|error| Error::Invalid(format!("the certificate request is not usable: {error}")))?;
        let (id, lifetime) = (self.host_id(&join.host), self.authority.host_lifetime);
        let mut parameters = CertificateParams::new([fleet::host_name(&id)]).map_err(Error::internal)?;
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        parameters.not_after = (SystemTime::now() + lifetime).into();
        let certificate = parameters.signed_by(&request.public_key, &self.authority.issuer).map_err(Error::internal)?;
        tracing::info!(host = join.host, "issued a host's certificate");
        let token_key = BASE64_STANDARD.encode(self.vault.fingerprint(&["session tokens"])).into();
        Ok(Membership { id, certificate: certificate.pem(), expires_in_seconds: lifetime.as_secs(), token_key })
    }

    /// What the other hosts are told of a joined one. It leaves out all that changes with each statement.
    pub(super) fn listing(&self, report: &Report) -> Option<Peer> {
        // Why a node stopped decides whether its statements are retried.
        let listed = report.nodes.iter().filter(|node| node.state == NodeState::Ready || node.last_exit.is_some());
        Some(Peer {
            address: report.address.clone()?,
            id: self.host_id(&report.host),
            host: report.host.clone(),
            nodes: listed.map(|node| NodeReport { in_flight: 0, reason: None, ..node.clone() }).collect(),
        })
    }

    fn host_id(&self, host: &str) -> String {
        hex::encode(&self.vault.fingerprint(&["host", host])[..8])
    }
}
