//! `/mutate/SECRET` and `/validate/SECRET`: from an HTTP request to an HTTP response.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::{Request, State},
    response::{IntoResponse, Response},
    routing::post,
};
use bytes::Bytes;
use futures::FutureExt;
use http::{HeaderValue, header, request::Parts};
use tokio::time::Instant;

use super::{
    Endpoint, ReviewContext, Webhook,
    answer::{Answer, ReviewOutcome},
    body::{self, Rejection},
    mutate, reachability,
    review::{Review, Unreadable},
    validate,
};
use crate::{
    model::{Kind, Object},
    telemetry::METRICS,
    tls::{AcceptedPaths, REACHABILITY_SEGMENT},
};

/// The chart's `timeoutSeconds`. It is used if a request states no timeout, and as the upper limit.
const TIMEOUT: Duration = Duration::from_secs(5);
/// The share of a timeout that is used. The rest is for the answer to travel.
const USABLE: f32 = 0.7;

/// The body of a response: this replica's [`Answer`], or what the leader sent.
struct Reply {
    outcome: ReviewOutcome,
    json: Bytes,
}

impl Reply {
    fn of(answer: &Answer, uid: &str) -> Self {
        Self {
            outcome: answer.outcome(),
            json: answer.to_review(uid).into(),
        }
    }

    fn unchecked(uid: &str, cause: &str) -> Self {
        Self {
            outcome: ReviewOutcome::Unreadable,
            ..Self::of(&Answer::unchecked(cause), uid)
        }
    }
}

/// An HTTP request, as it is forwarded to the leader.
struct Call {
    endpoint: Endpoint,
    started: Instant,
    head: Parts,
    body: Bytes,
}

pub fn router(webhook: Arc<Webhook>, paths: Arc<AcceptedPaths>) -> Router {
    let state = Arc::new((webhook, paths));
    let handler = async |State(state): State<Arc<(Arc<Webhook>, Arc<AcceptedPaths>)>>,
                         request: Request| {
        let (webhook, paths) = &*state;
        match route(request.uri().path(), paths) {
            Some(Route::Review(endpoint)) => handle(webhook, endpoint, request).await,
            Some(Route::Reachability(endpoint)) => {
                Box::pin(reachability::answer(endpoint.name(), request.into_body())).await
            }
            None => Err(Rejection::unknown_path()),
        }
    };
    Router::new().fallback_service(post(handler).with_state(state))
}

enum Route {
    Review(Endpoint),
    Reachability(Endpoint),
}

/// `None` for a caller that does not know the secret segment. Its body is never read.
fn route(path: &str, paths: &AcceptedPaths) -> Option<Route> {
    let mut segments = path.split('/').skip(1);
    let endpoint = match segments.next()? {
        "mutate" => Endpoint::Mutate,
        "validate" => Endpoint::Validate,
        _ => return None,
    };
    if !paths.accepts(segments.next()?) {
        return None;
    }
    match segments.next() {
        None => Some(Route::Review(endpoint)),
        Some(REACHABILITY_SEGMENT) => Some(Route::Reachability(endpoint)),
        Some(_) => None,
    }
}

async fn handle(
    webhook: &Webhook,
    endpoint: Endpoint,
    request: Request,
) -> Result<Response, Rejection> {
    let started = Instant::now();
    let (head, body) = request.into_parts();
    let received = body::receive(body).await?;
    let call = Call {
        endpoint,
        started,
        head,
        body: received.bytes.clone(),
    };
    let (kind, reply) = match Review::read(&call.body) {
        Ok(review) => {
            let review = review.with_scale_as_update(&webhook.cache);
            (review.request.kind, reply(webhook, &call, &review).await)
        }
        Err(Unreadable::NotAReview(cause)) => return Err(Rejection::malformed(cause)),
        Err(Unreadable::Object { uid, cause }) => (
            None,
            Reply::unchecked(&uid, &format!("its object cannot be read: {cause}")),
        ),
    };

    let hook = ("hook", endpoint.name());
    let labels = [
        hook,
        ("kind", kind.map_or("other", Kind::name)),
        ("outcome", reply.outcome.name()),
    ];
    METRICS.reviews.get_or_create(&labels).inc();
    METRICS
        .review_duration
        .get_or_create(&[hook])
        .observe(started.elapsed().as_secs_f64());
    let content_type = (
        header::CONTENT_TYPE,
        HeaderValue::from_static("application/json"),
    );
    Ok(([content_type], reply.json).into_response())
}

async fn reply(webhook: &Webhook, call: &Call, review: &Review<'_>) -> Reply {
    let needs_review = match call.endpoint {
        Endpoint::Mutate => mutate::needs_review,
        Endpoint::Validate => validate::needs_review,
    };
    match review.object() {
        // Boxed, so that the other reviews do not pay for the size of this future.
        Some(object) if needs_review(webhook, review, object) => {
            Box::pin(forward_or_decide(webhook, call, review, object)).await
        }
        // The cache lacks the workload. See `Review::with_scale_as_update`.
        None if review.is_scale() => Reply::unchecked(
            &review.request.uid,
            "its workload is very new, or is a revision of another workload",
        ),
        _ => Reply::of(&Answer::default(), &review.request.uid),
    }
}

async fn forward_or_decide(
    webhook: &Webhook,
    call: &Call,
    review: &Review<'_>,
    object: &Object,
) -> Reply {
    let budget = stated_timeout(&call.head)
        .unwrap_or(TIMEOUT)
        .min(TIMEOUT)
        .mul_f32(USABLE);
    let needs_leader = match call.endpoint {
        Endpoint::Mutate => mutate::needs_leader(review, object),
        Endpoint::Validate => validate::needs_leader(webhook, review, object),
    };
    if needs_leader && let Some(json) = webhook.peers.forward(&call.head, &call.body, budget).await
    {
        return Reply {
            outcome: ReviewOutcome::Forwarded,
            json,
        };
    }

    let context = ReviewContext {
        endpoint: call.endpoint,
        deadline: call.started + budget,
        sees_every_write: webhook.peers.sees_every_write(&call.head),
        dry_run_client: review.request.dry_run_client(),
    };
    let answer = async {
        let write = review.to_write(object);
        match call.endpoint {
            Endpoint::Mutate => mutate::mutate(webhook, review, write, &context).await,
            Endpoint::Validate => validate::validate(webhook, review, write, &context).await,
        }
    };
    // A panic is a bug in scaleguard, so it must not stop the write, even under `failurePolicy: Fail`.
    match AssertUnwindSafe(answer).catch_unwind().await {
        Ok(answer) => Reply::of(&answer, &review.request.uid),
        Err(_) => Reply::unchecked(
            &review.request.uid,
            "scaleguard failed; its log has the cause",
        ),
    }
}

/// The API server sends whole seconds, a replica that forwards sends milliseconds.
fn stated_timeout(head: &Parts) -> Option<Duration> {
    let value = head
        .uri
        .query()?
        .split('&')
        .find_map(|pair| pair.strip_prefix("timeout="))?;
    match value.strip_suffix("ms") {
        Some(millis) => millis.parse().ok().map(Duration::from_millis),
        None => value
            .strip_suffix('s')?
            .parse()
            .ok()
            .map(Duration::from_secs),
    }
}
