//! `scaleguard serve`: starts the parts, reports when they are ready, and stops them in order.

mod arguments;
mod health;
mod log;
mod monitor;
mod reachability;

use std::{
    collections::BTreeSet,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    path::Path,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::watch,
    task::JoinSet,
};

pub use self::arguments::Arguments;
use self::{
    health::{Credentials, Readiness},
    monitor::Monitor,
};
use crate::{
    cluster::{self, Api, Cache, Discovery, Events, Watches},
    model::Kind,
    policy::Config,
    tls::{Files, Reconciler},
    webhook::{self, Lifecycle, Peers, Webhook},
};

/// How long a replica keeps answering after SIGTERM, while the Service stops sending to it.
const SHUTDOWN_DELAY: Duration = Duration::from_secs(5);

pub fn run(arguments: &Arguments, config: Option<&Path>) -> Result<()> {
    log::init(arguments.log_format, arguments.log_level);
    // Some container runtimes start at 1,024 open files, which is fewer than the listeners accept.
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!(%error, "could not raise the limit on open files");
    }
    // One thread answers tens of thousands of reviews a second. More threads would use processor
    // time to wake each other, and each would have its own heap. `webhook::decision::decide` also
    // depends on it, to put simultaneous writes in order.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime.block_on(serve(arguments, Config::load(config)?))
}

async fn serve(arguments: &Arguments, config: Config) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut server = Server {
        api: Api::connect(None, None).await?,
        config: Arc::new(config),
        cache: Arc::default(),
        discovery: Arc::default(),
        events: Arc::default(),
        lifecycle: watch::Sender::new(Lifecycle::Serving),
        background: JoinSet::new(),
        listeners: JoinSet::new(),
    };
    server.start(arguments).await?;

    tokio::select! {
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {
            tracing::info!("shutting down");
            server.lifecycle.send_replace(Lifecycle::Draining);
            _ = tokio::time::timeout(SHUTDOWN_DELAY, interrupt.recv()).await;
        }
        ended = server.background.join_next() => anyhow::bail!("a background task ended: {ended:?}"),
    }
    server.lifecycle.send_replace(Lifecycle::Stopped);
    server.listeners.join_all().await;
    Ok(())
}

struct Server {
    api: Api,
    config: Arc<Config>,
    cache: Arc<Cache>,
    discovery: Arc<Discovery>,
    events: Arc<Events>,
    lifecycle: watch::Sender<Lifecycle>,
    /// These never return, so one that ends has failed.
    background: JoinSet<()>,
    /// These end when the lifecycle stops.
    listeners: JoinSet<()>,
}

impl Server {
    async fn start(&mut self, arguments: &Arguments) -> Result<()> {
        let watches = self.start_watches(arguments);
        self.start_monitor(watches.clone(), arguments.diagnose_every);
        let readiness = Arc::new(Readiness {
            credentials: if arguments.no_webhooks {
                None
            } else {
                Some(Credentials::default())
            },
            watches,
            lifecycle: self.lifecycle.subscribe(),
        });
        if let Some(credentials) = &readiness.credentials {
            self.keep_credentials_current(arguments, credentials)?;
            self.start_webhooks(arguments, credentials).await?;
            self.start_reachability_check(arguments, readiness.clone());
        }
        let socket = bind(&arguments.health_listen).await?;
        self.listeners.spawn(webhook::listen(
            socket,
            None,
            health::router(readiness),
            self.lifecycle.subscribe(),
        ));
        Ok(())
    }

    fn start_watches(&mut self, arguments: &Arguments) -> Arc<Watches> {
        let mut kinds: BTreeSet<_> = Kind::watched().collect();
        if !arguments.no_webhooks {
            kinds.extend(Kind::watched_for_reviews());
        }
        let watches = Arc::new(Watches::new(
            self.api.without_retries(),
            self.cache.clone(),
            kinds.clone(),
        ));
        for kind in kinds {
            self.background.spawn(watches.clone().run(kind));
        }
        self.background.spawn(cluster::follow_custom_targets(
            self.api.clone(),
            self.cache.clone(),
            self.discovery.clone(),
        ));
        self.background.spawn(cluster::follow_served_metrics(
            self.api.clone(),
            self.cache.clone(),
        ));
        watches
    }

    /// The timed diagnosis and the sending of Events, which begin once the cache is filled.
    fn start_monitor(&mut self, watches: Arc<Watches>, diagnose_every: Duration) {
        let api = self.api.clone();
        let config = self.config.clone();
        let cache = self.cache.clone();
        let discovery = self.discovery.clone();
        let events = self.events.clone();
        self.background.spawn(async move {
            watches.first_lists().await;
            tracing::info!("the first lists are complete");
            let monitor = Monitor {
                api: &api,
                cache: &cache,
                discovery: &discovery,
                events: &events,
                config: &config,
            };
            tokio::join!(events.send(&api), monitor.run(diagnose_every));
        });
    }

    fn keep_credentials_current(
        &mut self,
        arguments: &Arguments,
        credentials: &Credentials,
    ) -> Result<()> {
        let mut reconciler = Reconciler {
            api: self.api.clone(),
            name: arguments.name.clone(),
            identity: credentials.identity.clone(),
            paths: credentials.paths.clone(),
            certificate_lifetime: Some(arguments.cert_lifetime),
            poll: arguments.poll(),
        };
        if let (Some(certificate), Some(key)) = (&arguments.tls_cert, &arguments.tls_key) {
            reconciler.certificate_lifetime = None;
            let files = Files {
                certificate: certificate.clone(),
                key: key.clone(),
            };
            let identity = credentials.identity.clone();
            let poll = arguments.poll() / 2;
            files.load(&identity)?;
            self.background
                .spawn(async move { files.follow(&identity, poll).await });
        }
        self.background.spawn(reconciler.run());
        Ok(())
    }

    async fn start_webhooks(
        &mut self,
        arguments: &Arguments,
        credentials: &Credentials,
    ) -> Result<()> {
        let webhook = Arc::new(Webhook {
            config: self.config.clone(),
            api: self.api.without_retries(),
            cache: self.cache.clone(),
            discovery: self.discovery.clone(),
            events: self.events.clone(),
            peers: Peers::new(arguments.peers.clone(), &credentials.identity)?,
            dry_runs: Default::default(),
            exempt_writes: Default::default(),
        });
        let tls = Arc::new(credentials.identity.server_config()?).into();
        let router = webhook::router(webhook.clone(), credentials.paths.clone());
        let socket = bind(&arguments.listen).await?;
        self.listeners.spawn(webhook::listen(
            socket,
            Some(tls),
            router,
            self.lifecycle.subscribe(),
        ));
        self.background
            .spawn(async move { webhook.maintain().await });
        Ok(())
    }

    fn start_reachability_check(&mut self, arguments: &Arguments, readiness: Arc<Readiness>) {
        let api = self.api.clone();
        let name = arguments.name.clone();
        let poll = arguments.poll();
        self.background
            .spawn(async move { reachability::check_forever(&api, &name, &readiness, poll).await });
    }
}

/// `:PORT` means every address: IPv6 and IPv4 where the host has both.
async fn bind(address: &str) -> Result<TcpListener> {
    let bound = match address
        .strip_prefix(':')
        .and_then(|port| port.parse::<u16>().ok())
    {
        Some(port) => {
            let everywhere: [SocketAddr; 2] = [
                (Ipv6Addr::UNSPECIFIED, port).into(),
                (Ipv4Addr::UNSPECIFIED, port).into(),
            ];
            TcpListener::bind(&everywhere[..]).await
        }
        None => TcpListener::bind(address).await,
    };
    bound.with_context(|| format!("cannot listen on {address}"))
}
