//! Request bodies: how large, how slow, and how many bytes of them at once.

use std::time::Duration;

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use http::StatusCode;
use http_body_util::BodyExt;
use hyper::body::Body as _;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, timeout_at},
};

use crate::telemetry::METRICS;

/// The API server takes objects of 3 MiB, and a review holds the old one and the new.
const MAX_BODY: usize = 7 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(5);

/// Large bodies have a budget of their own, so that they cannot crowd out ordinary reviews.
const LARGE: usize = 128 << 10;
static SMALL_BUDGET: Semaphore = Semaphore::const_new(16 << 20);
static LARGE_BUDGET: Semaphore = Semaphore::const_new(3 * MAX_BODY);

/// A request that gets an HTTP error instead of a review.
pub struct Rejection {
    status: StatusCode,
    reason: &'static str,
    message: String,
}

impl Rejection {
    pub fn malformed(message: String) -> Self {
        Self {
            status: StatusCode::BAD_REQUEST,
            reason: "malformed",
            message,
        }
    }

    /// The caller does not know the secret path, so it is not the API server.
    pub fn unknown_path() -> Self {
        Self {
            status: StatusCode::NOT_FOUND,
            reason: "unknown-path",
            message: "not found".into(),
        }
    }

    fn too_large() -> Self {
        Self {
            status: StatusCode::PAYLOAD_TOO_LARGE,
            reason: "too-large",
            message: "the body is larger than 7 MiB".into(),
        }
    }

    fn busy() -> Self {
        Self {
            status: StatusCode::SERVICE_UNAVAILABLE,
            reason: "busy",
            message: "too many bodies are being received".into(),
        }
    }

    fn slow() -> Self {
        Self {
            status: StatusCode::REQUEST_TIMEOUT,
            reason: "slow",
            message: "the body took more than 5 s".into(),
        }
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        METRICS
            .rejected_requests
            .get_or_create(&[("reason", self.reason)])
            .inc();
        (self.status, self.message + "\n").into_response()
    }
}

/// A body, which counts against the budget until it is dropped.
pub struct Received {
    pub bytes: Bytes,
    _share: SemaphorePermit<'static>,
}

pub async fn receive(mut body: Body) -> Result<Received, Rejection> {
    let deadline = Instant::now() + BODY_TIMEOUT;
    let received = timeout_at(deadline, collect(&mut body))
        .await
        .map_err(|_| Rejection::slow())?;
    if received.is_err() {
        // Closing on unread bytes resets the connection, and the client would never see why it was refused.
        tokio::spawn(timeout_at(deadline, async move {
            while let Some(Ok(_)) = body.frame().await {}
        }));
    }
    received
}

async fn collect(body: &mut Body) -> Result<Received, Rejection> {
    // A large body reserves its whole size first, or several could get halfway and all fail. A small
    // one reserves only what has arrived, so that stalled clients cannot use up the budget.
    let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    let mut share = reserve(if declared > LARGE { declared } else { 0 })?;
    let mut bytes = Vec::with_capacity(share.num_permits());
    while let Some(frame) = body.frame().await {
        let frame = frame
            .map_err(|error| Rejection::malformed(format!("the body is incomplete: {error}")))?;
        let chunk = frame.into_data().unwrap_or_default();
        let length = bytes.len() + chunk.len();
        if length > share.num_permits() {
            drop(share);
            share = reserve(length)?;
        }
        // The whole body came in one chunk, so no copy is needed.
        if declared > 0 && chunk.len() == declared {
            return Ok(Received {
                bytes: chunk,
                _share: share,
            });
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(Received {
        bytes: bytes.into(),
        _share: share,
    })
}

fn reserve(length: usize) -> Result<SemaphorePermit<'static>, Rejection> {
    if length > MAX_BODY {
        return Err(Rejection::too_large());
    }
    let budget = if length > LARGE {
        &LARGE_BUDGET
    } else {
        &SMALL_BUDGET
    };
    budget
        .try_acquire_many(length as u32)
        .map_err(|_| Rejection::busy())
}
