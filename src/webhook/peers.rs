//! The leader: the one replica that reviews every write, so that it sees them in order. It is the
//! ready replica with the lowest address, which each replica finds without asking the others.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use bytes::Bytes;
use http::{Request, header, request::Parts};
use http_body_util::{BodyExt, Full};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::listener::Arrival;
use crate::tls::Identity;

/// Marks a forwarded review, which is never forwarded again.
const FORWARDED: &str = "scaleguard-forwarded";
/// How long a leader that failed gets no reviews.
const RETRY_AFTER: Duration = Duration::from_secs(2);
/// How long a new leader allows for the other replicas to notice it: their lookup every 2 s, and a
/// short DNS cache. With a longer one, two replicas may lead for a while. That is a known gap.
const HANDOVER: Duration = Duration::from_secs(5);
const CONNECT_TIMEOUT: Duration = Duration::from_millis(500);

pub struct Peers {
    /// `HOST:PORT`s that resolve to the ready replicas. Empty for a lone replica.
    names: Vec<String>,
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    /// `None` before the first lookup.
    leader: Mutex<Option<Leader>>,
}

#[derive(Clone, Copy, Default)]
struct Leader {
    /// `None` while no replica is ready, or the lookup fails.
    address: Option<SocketAddr>,
    /// From when it gets the reviews of all replicas.
    known_to_all_at: Option<Instant>,
    failed: Option<Instant>,
}

impl Leader {
    /// Whether the request arrived at the leader's address, so that this replica is the leader.
    fn is_receiver_of(&self, request: &Parts) -> bool {
        let here = request
            .extensions
            .get()
            .map(|Arrival(here)| (here.ip().to_canonical(), here.port()));
        self.address
            .is_some_and(|address| Some((address.ip(), address.port())) == here)
    }
}

impl Peers {
    pub fn new(names: Vec<String>, identity: &Arc<Identity>) -> Result<Self> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let tls = HttpsConnectorBuilder::new()
            .with_tls_config(identity.peer_config()?)
            .https_only()
            .enable_http1();
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .build(tls.wrap_connector(tcp));
        Ok(Self {
            names,
            client,
            leader: Mutex::default(),
        })
    }

    /// Whether this replica, which received `request`, gets the reviews of all replicas.
    pub(super) fn sees_every_write(&self, request: &Parts) -> bool {
        let leader = self.leader.lock().unwrap_or_default();
        let is_known_to_all = leader
            .known_to_all_at
            .is_some_and(|at| at <= Instant::now());
        self.names.is_empty() || (leader.is_receiver_of(request) && is_known_to_all)
    }

    /// The leader's answer, or `None` if this replica has to give its own.
    pub(super) async fn forward(
        &self,
        head: &Parts,
        body: &Bytes,
        budget: Duration,
    ) -> Option<Bytes> {
        let leader = (*self.leader.lock())?;
        let has_failed = leader
            .failed
            .is_some_and(|failed| failed.elapsed() < RETRY_AFTER);
        if has_failed || leader.is_receiver_of(head) || head.headers.contains_key(FORWARDED) {
            return None;
        }
        let address = leader.address?;
        // The leader uses 70% of the timeout that it is given (`routes::USABLE`). This replica
        // waits for 80%, and keeps the rest for its own reads.
        let patience = budget.mul_f32(0.8);
        let url = format!(
            "https://{address}{}?timeout={}ms",
            head.uri.path(),
            budget.as_millis()
        );
        let answer = timeout(patience, self.post(url, body.clone())).await;
        match answer.map_err(anyhow::Error::from).flatten() {
            Ok(answer) => Some(answer),
            Err(error) => {
                tracing::warn!(%address, error = format!("{error:#}"), "the leader did not answer, so this replica does");
                if let Some(leader) = &mut *self.leader.lock()
                    && leader.address == Some(address)
                {
                    leader.failed = Some(Instant::now());
                }
                None
            }
        }
    }

    async fn post(&self, url: String, body: Bytes) -> Result<Bytes> {
        let request = Request::post(url)
            .header(FORWARDED, "true")
            .header(header::CONTENT_TYPE, "application/json");
        let response = self.client.request(request.body(Full::new(body))?).await?;
        ensure!(
            response.status().is_success(),
            "it answered {}",
            response.status()
        );
        Ok(response.into_body().collect().await?.to_bytes())
    }

    pub(super) async fn find_leader(&self) {
        let (mut addresses, mut errors) = (Vec::new(), Vec::new());
        for name in &self.names {
            let lookup = timeout(CONNECT_TIMEOUT, tokio::net::lookup_host(name)).await;
            match lookup.map_err(io::Error::from).flatten() {
                Ok(resolved) => addresses.extend(resolved),
                Err(error) => errors.push(format!("{name}: {error}")),
            }
        }
        let address = addresses.iter().copied().min();
        let mut leader = self.leader.lock();
        if self.names.is_empty() || leader.is_some_and(|known| known.address == address) {
            return;
        }
        match address {
            Some(address) => tracing::info!(%address, "the leader is known"),
            None => tracing::warn!(
                error = errors.join("; "),
                "no ready replica was found, so each write needs live reads"
            ),
        }

        let wait = if leader.is_some() {
            HANDOVER
        } else if addresses.len() > 1 {
            // This process has just started, perhaps after a crash at the leader's address. A replica
            // that then failed to reach it judges writes itself for this long.
            RETRY_AFTER
        } else {
            Duration::ZERO
        };
        *leader = Some(Leader {
            address,
            known_to_all_at: Some(Instant::now() + wait),
            failed: None,
        });
    }
}
