//! Connections: how many, how slow, how idle, and how they end.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use axum::Router;
use http::{HeaderValue, Request, header};
use hyper::{
    body::Incoming,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite, BufReader},
    net::{TcpListener, TcpStream},
    sync::{Semaphore, watch},
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;

use crate::telemetry::METRICS;

const MAX_CONNECTIONS: u32 = 2_048;
/// For the TLS handshake, and again for the head of the first request.
const FIRST_REQUEST: Duration = Duration::from_secs(5);
/// How long a shutdown waits for open connections: as long as a review can take.
const LAST_ANSWERS: Duration = Duration::from_secs(5);
/// Longer than the API server's own 90 s, so that it is the one to close an idle connection.
const IDLE: Duration = Duration::from_secs(120);
const READ_BUFFER: usize = 16 << 10;
/// rustls reads 4 KiB at a time. With this, a usual review takes one system call instead of two.
const SOCKET_BUFFER: usize = 12 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Lifecycle {
    Serving,
    /// Still answering, while the Service stops sending connections here.
    Draining,
    Stopped,
}

/// The address at which a request arrived.
#[derive(Clone, Copy)]
pub(super) struct Arrival(pub SocketAddr);

/// Serves until the lifecycle stops and the running requests have been answered.
pub async fn listen(
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
    router: Router,
    mut lifecycle: watch::Receiver<Lifecycle>,
) {
    // With the default queue of 128, part of a burst of connections waits a second for TCP to retry.
    _ = socket2::SockRef::from(&socket).listen(MAX_CONNECTIONS as i32);
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS as usize));
    loop {
        let accepted = tokio::select! {
            accepted = socket.accept() => accepted,
            () = stopped(&mut lifecycle) => break,
        };
        let (Ok((stream, _)), Ok(slot)) = (accepted, slots.clone().try_acquire_owned()) else {
            count_rejection("connections");
            // When no file descriptor is free, accept fails at once, and this loop would spin.
            sleep(Duration::from_millis(1)).await;
            continue;
        };
        let (tls, router, lifecycle) = (tls.clone(), router.clone(), lifecycle.clone());
        tokio::spawn(async move {
            serve_connection(stream, tls, router, lifecycle).await;
            drop(slot);
        });
    }
    drop(socket);
    _ = timeout(LAST_ANSWERS, slots.acquire_many(MAX_CONNECTIONS)).await;
}

async fn serve_connection(
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
    router: Router,
    lifecycle: watch::Receiver<Lifecycle>,
) {
    let Ok(arrival) = stream.local_addr().map(Arrival) else {
        return;
    };
    _ = stream.set_nodelay(true);
    // Both futures are boxed, so that a connection has memory only for the one that it uses.
    let Some(tls) = tls else {
        return Box::pin(serve_requests(stream, arrival, router, lifecycle)).await;
    };
    let handshake = tls.accept(BufReader::with_capacity(SOCKET_BUFFER, stream));
    match timeout(FIRST_REQUEST, handshake).await {
        Ok(Ok(stream)) => Box::pin(serve_requests(stream, arrival, router, lifecycle)).await,
        _ => count_rejection("handshake"),
    }
}

fn count_rejection(reason: &'static str) {
    METRICS
        .rejected_requests
        .get_or_create(&[("reason", reason)])
        .inc();
}

async fn stopped(lifecycle: &mut watch::Receiver<Lifecycle>) {
    _ = lifecycle
        .wait_for(|state| *state == Lifecycle::Stopped)
        .await;
}

async fn serve_requests(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    arrival: Arrival,
    router: Router,
    lifecycle: watch::Receiver<Lifecycle>,
) {
    let router = TowerToHyperService::new(router);
    let has_sent_request = AtomicBool::new(false);
    let mut until = lifecycle.clone();
    let service = service_fn(|mut request: Request<Incoming>| {
        has_sent_request.store(true, Ordering::Relaxed);
        request.extensions_mut().insert(arrival);
        let is_draining = *lifecycle.borrow() != Lifecycle::Serving;
        let response = router.call(request);
        async move {
            let Ok(mut response) = response.await;
            if is_draining {
                // Moves a kept-alive client to another replica between two requests.
                response
                    .headers_mut()
                    .insert(header::CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, !>(response)
        }
    });
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE)
        .max_buf_size(READ_BUFFER);
    let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
    let sends_no_request = async {
        sleep(FIRST_REQUEST).await;
        if has_sent_request.load(Ordering::Relaxed) {
            std::future::pending().await
        }
    };
    tokio::select! {
        biased;
        _ = &mut connection => return,
        () = sends_no_request => return,
        () = stopped(&mut until) => connection.as_mut().graceful_shutdown(),
    }
    _ = connection.await;
}

#[cfg(test)]
mod tests {
    use axum::{body::Body, routing::post};
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt, duplex},
        time::Instant,
    };

    use super::*;
    use crate::{tls::Identity, webhook::body};

    fn router() -> Router {
        let receive = async |body: Body| body::receive(body).await.map(|received| received.bytes);
        Router::new().fallback_service(post(receive))
    }

    #[tokio::test(start_paused = true)]
    async fn a_connection_that_stalls_or_stays_idle_is_closed() {
        let head = "POST / HTTP/1.1\r\nContent-Length: 2\r\n\r\n";
        for (sent, status, seconds) in [
            ("", None, 5),
            ("POST /val", None, 5),
            (head, Some("408"), 5),
            (&format!("{head}{{}}"), Some("200"), 120),
        ] {
            let (mut client, server) = duplex(1_024);
            let (_sender, lifecycle) = watch::channel(Lifecycle::Serving);
            let (arrival, start) = (Arrival(([127, 0, 0, 1], 0).into()), Instant::now());
            client.write_all(sent.as_bytes()).await.unwrap();
            serve_requests(server, arrival, router(), lifecycle).await;
            let mut response = String::new();
            client.read_to_string(&mut response).await.unwrap();
            assert_eq!(response.split(' ').nth(1), status, "{sent}");
            assert_eq!(start.elapsed().as_secs(), seconds, "{sent}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_connection_that_starts_no_handshake_is_closed() {
        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let _client = TcpStream::connect(socket.local_addr().unwrap())
            .await
            .unwrap();
        let (server, _) = socket.accept().await.unwrap();
        let tls = Arc::new(Arc::new(Identity::default()).server_config().unwrap());
        let (_sender, lifecycle) = watch::channel(Lifecycle::Serving);
        let start = Instant::now();
        serve_connection(server, Some(tls.into()), router(), lifecycle).await;
        assert_eq!(start.elapsed().as_secs(), 5);
    }
}
