//! Calls to the API server that return bytes, for the model's small types to read.

use std::{fmt, io, path::Path, sync::Arc, time::Duration};

use anyhow::anyhow;
use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, header};
use http_body_util::BodyExt;
use kube::{
    Client, Config,
    client::Body,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::model::{Key, Kind};

/// Also the user agent, which the API server uses as the field manager of a write that names none.
pub const FIELD_MANAGER: &str = "scaleguard";

/// As many as kubectl makes.
const MAX_RETRIES: usize = 10;
const DEFAULT_RETRY_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Api {
    client: Client,
    server: Arc<str>,
    max_retries: usize,
}

/// A call that did not succeed.
#[derive(Clone, Debug)]
pub struct Failure {
    /// The HTTP status, if the server answered.
    pub code: Option<u16>,
    pub message: String,
}

impl Failure {
    pub fn unanswered(cause: impl fmt::Display) -> Self {
        Self {
            code: None,
            message: cause.to_string(),
        }
    }

    pub fn is_not_found(&self) -> bool {
        self.code == Some(404)
    }

    pub fn is_forbidden(&self) -> bool {
        self.code == Some(403)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::from(*status),
            error => Self::unanswered(anyhow::Error::from(error).root_cause()),
        }
    }
}

impl From<kube::core::Status> for Failure {
    fn from(status: kube::core::Status) -> Self {
        Self {
            code: Some(status.code),
            message: status.message,
        }
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Self::unanswered(format_args!("unreadable answer: {error}"))
    }
}

/// The path of a kind's collection, in one namespace or, given an empty one, in all.
pub fn path(kind: Kind, namespace: &str) -> String {
    let namespace = if kind.is_namespaced() { namespace } else { "" };
    collection_path(kind.api_version(), namespace, kind.resource())
}

pub(super) fn collection_path(api_version: &str, namespace: &str, resource: &str) -> String {
    let root = if api_version.contains('/') {
        "apis"
    } else {
        "api"
    };
    match namespace {
        "" => format!("/{root}/{api_version}/{resource}"),
        _ => format!(
            "/{root}/{api_version}/namespaces/{}/{resource}",
            escape(namespace)
        ),
    }
}

/// Names come from users' objects, and must not change the structure of a URL.
pub(super) fn escape(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

pub(super) fn object_path(namespace: &str, key: &Key) -> String {
    format!("{}/{}", path(key.kind, namespace), escape(key.name()))
}

impl Api {
    /// Connects as kubectl would, or with the pod's service account.
    pub async fn connect(
        kubeconfig: Option<&Path>,
        context: Option<String>,
    ) -> anyhow::Result<Self> {
        let options = KubeConfigOptions {
            context,
            ..Default::default()
        };
        let mut config = match kubeconfig {
            Some(path) => {
                Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?
            }
            None if options.context.is_some() => Config::from_kubeconfig(&options).await?,
            None => Config::infer()
                .await
                .map_err(|error| anyhow!("no cluster to talk to: {error}"))?,
        };
        // kube retries every 503 for minutes, which is what a metrics API that is down answers.
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(10));
        Ok(Self {
            server: config.cluster_url.to_string().into(),
            client: config.try_into()?,
            max_retries: MAX_RETRIES,
        })
    }

    /// For reviews, which have no time to wait for a second attempt.
    pub fn without_retries(&self) -> Self {
        Self {
            max_retries: 0,
            ..self.clone()
        }
    }

    pub fn server(&self) -> &str {
        &self.server
    }

    /// The namespace of the kubeconfig's context, or the pod's own.
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    pub async fn get(&self, path: &str) -> Result<Bytes, Failure> {
        read_body(self.open(Method::GET, path, "", Vec::new()).await?).await
    }

    pub async fn get_json<T: DeserializeOwned>(&self, path: &str) -> Result<T, Failure> {
        Ok(serde_json::from_slice(&self.get(path).await?)?)
    }

    /// Gets an object of the core group whose kind the model does not have.
    pub async fn get_core<T: DeserializeOwned>(
        &self,
        resource: &str,
        namespace: &str,
        name: &str,
    ) -> Result<T, Failure> {
        let path = format!(
            "{}/{}",
            collection_path("v1", namespace, resource),
            escape(name)
        );
        tokio::time::timeout(Duration::from_secs(30), self.get_json(&path))
            .await
            .map_err(Failure::unanswered)?
    }

    pub async fn post(&self, path: &str, object: &impl Serialize) -> Result<Bytes, Failure> {
        self.write(Method::POST, path, "application/json", object)
            .await
    }

    pub async fn put(&self, path: &str, object: &impl Serialize) -> Result<Bytes, Failure> {
        self.write(Method::PUT, path, "application/json", object)
            .await
    }

    /// Creates an object as a dry run, and returns the `Warning` headers of the response.
    pub async fn dry_run_warnings(
        &self,
        path: &str,
        object: &impl Serialize,
    ) -> Result<Vec<String>, Failure> {
        let path = format!("{path}?dryRun=All");
        let response = self
            .open(
                Method::POST,
                &path,
                "application/json",
                serde_json::to_vec(object)?,
            )
            .await?;
        let mut warnings = Vec::new();
        for value in response.headers().get_all(header::WARNING) {
            warnings.push(String::from_utf8_lossy(value.as_bytes()).into_owned());
        }
        read_body(response).await?;
        Ok(warnings)
    }

    /// Server-side apply, which creates the object or takes over the fields given.
    pub async fn apply(&self, path: &str, object: &impl Serialize) -> Result<Bytes, Failure> {
        let path = format!("{path}?fieldManager={FIELD_MANAGER}&force=true");
        self.write(Method::PATCH, &path, "application/apply-patch+yaml", object)
            .await
    }

    async fn write(
        &self,
        method: Method,
        path: &str,
        format: &str,
        object: &impl Serialize,
    ) -> Result<Bytes, Failure> {
        read_body(
            self.open(method, path, format, serde_json::to_vec(object)?)
                .await?,
        )
        .await
    }

    /// Sends a request and returns a successful response with its body unread.
    pub(super) async fn open(
        &self,
        method: Method,
        path: &str,
        format: &str,
        body: Vec<u8>,
    ) -> Result<Response<Body>, Failure> {
        let body = Bytes::from(body);
        let mut retries = 0;
        loop {
            let mut request = Request::builder().method(&method).uri(path);
            if !body.is_empty() {
                request = request.header(header::CONTENT_TYPE, format);
            }
            let request = request
                .body(body.clone().into())
                .map_err(Failure::unanswered)?;
            let result = self.send(request).await;
            match retry_pause(&method, &result) {
                Some(pause) if retries < self.max_retries => tokio::time::sleep(pause).await,
                _ => return successful(result?).await,
            }
            retries += 1;
        }
    }

    /// One attempt, with any status.
    pub(super) async fn send(&self, mut request: Request<Body>) -> kube::Result<Response<Body>> {
        let agent = HeaderValue::from_static(FIELD_MANAGER);
        request.headers_mut().insert(header::USER_AGENT, agent);
        self.client.send(request).await
    }
}

/// How long to wait before the next attempt, in the cases where kubectl makes one: the server asks
/// for it, or the connection of a read broke.
fn retry_pause(method: &Method, result: &kube::Result<Response<Body>>) -> Option<Duration> {
    let response = match result {
        Ok(response) => response,
        Err(error) if method == Method::GET && is_broken_connection(error) => {
            return Some(DEFAULT_RETRY_PAUSE);
        }
        Err(_) => return None,
    };
    let requested = response.headers().get(header::RETRY_AFTER);
    let requested = requested
        .and_then(|seconds| seconds.to_str().ok()?.parse().ok())
        .map(Duration::from_secs);
    match response.status().as_u16() {
        429 => requested.or(Some(DEFAULT_RETRY_PAUSE)),
        500.. => requested,
        _ => None,
    }
}

fn is_broken_connection(error: &kube::Error) -> bool {
    anyhow::Chain::new(error).any(|cause| {
        let was_closed = cause
            .downcast_ref()
            .is_some_and(hyper::Error::is_incomplete_message);
        let io_error = cause.downcast_ref().map(io::Error::kind);
        was_closed
            || matches!(
                io_error,
                Some(io::ErrorKind::ConnectionReset | io::ErrorKind::UnexpectedEof)
            )
    })
}

async fn successful(response: Response<Body>) -> Result<Response<Body>, Failure> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let explained = serde_json::from_slice::<Status>(&read_body(response).await?);
    Err(Failure {
        code: Some(status.as_u16()),
        message: explained.map_or(status.to_string(), |body| body.message),
    })
}

/// Copies each frame as it arrives. Collecting the frames first would hold a large page twice.
async fn read_body(response: Response<Body>) -> Result<Bytes, Failure> {
    let (mut body, mut bytes) = (response.into_body(), Vec::new());
    while let Some(frame) = body.frame().await {
        bytes.extend_from_slice(&frame?.into_data().unwrap_or_default());
    }
    Ok(bytes.into())
}

#[derive(Deserialize)]
struct Status {
    message: String,
}

#[cfg(test)]
impl Api {
    /// A client of a server that accepts connections and answers nothing, and that server's socket.
    pub async fn never_answering() -> (Self, std::net::TcpListener) {
        let socket = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let server = format!("http://{}", socket.local_addr().unwrap());
        let kubeconfig = serde_json::json!({
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a"}}],
            "clusters": [{"name": "a", "cluster": {"server": server}}],
        });
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, kubeconfig.to_string()).unwrap();
        (
            Self::connect(Some(file.path()), None).await.unwrap(),
            socket,
        )
    }
}
