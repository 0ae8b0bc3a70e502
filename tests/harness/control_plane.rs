//! The processes of a control plane and their flags.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use parking_lot::Mutex;
use serde_json::json;

use super::api::{Api, Reply};
use super::pki::{Authority, Pair};
use super::poll::eventually;
use super::process::{Process, Sandbox, free_address, own_ip};
use super::tools::{self, GO_SETTINGS};

pub const ADMIN_TOKEN: &str = "admin";
/// For the stand-ins, whose calls stay out of the audit log.
pub const STAND_IN_TOKEN: &str = "stand-in";
const CONTROLLER_TOKEN: &str = "controller-manager";

const CONTROLLERS: &str = "deployment,replicaset,replicationcontroller,statefulset,daemonset,job,cronjob,\
    horizontalpodautoscaling,disruption,resourcequota,namespace,garbagecollector";

pub struct ControlPlane {
    pub api: Api,
    /// Signs `pair`.
    pub authority: Authority,
    /// Good for `localhost`, 127.0.0.1 and every `free_address`.
    pub pair: Pair,
    pub api_server: Mutex<Process>,
    pub audit_log: PathBuf,
    address: SocketAddr,
    bin: PathBuf,
    api_server_flags: Vec<String>,
    others: Vec<Process>,
    pub sandbox: Sandbox,
}

impl ControlPlane {
    /// Starts etcd and the API server.
    pub fn start(version: Option<&str>, audited: bool, extra_flags: &[String]) -> Self {
        let (bin, sandbox, authority) =
            (tools::kubernetes(version), Sandbox::new(), Authority::new());
        let pair = authority.issue(&["localhost", "127.0.0.1", &own_ip().to_string()]);
        let (etcd_url, address) = (format!("http://{}", free_address()), free_address());
        let etcd = sandbox.spawn(
            "etcd",
            sandbox
                .command(tools::etcd())
                .envs(GO_SETTINGS)
                .arg("--data-dir")
                .arg(sandbox.path("etcd"))
                .args([
                    "--unsafe-no-fsync",
                    // A lone member still waits for an election before it serves.
                    "--heartbeat-interval=50",
                    "--election-timeout=250",
                    &format!("--listen-client-urls={etcd_url}"),
                    &format!("--advertise-client-urls={etcd_url}"),
                    &format!("--listen-peer-urls=http://{}", free_address()),
                ]),
        );

        let file = |name: &str, contents: &str| sandbox.write(name, contents).display().to_string();
        let (cert, key) = (file("tls.crt", &pair.cert), file("tls.key", &pair.key));
        let tokens = format!(
            "{ADMIN_TOKEN},admin,1,system:masters\n{STAND_IN_TOKEN},stand-in,2,system:masters\n\
             {CONTROLLER_TOKEN},system:kube-controller-manager,3,system:masters\n"
        );
        let mut flags = vec![
            format!("--etcd-servers={etcd_url}"),
            format!("--bind-address={}", address.ip()),
            format!("--secure-port={}", address.port()),
            format!("--tls-cert-file={cert}"),
            format!("--tls-private-key-file={key}"),
            format!("--token-auth-file={}", file("tokens.csv", &tokens)),
            format!("--service-account-key-file={cert}"),
            format!("--service-account-signing-key-file={key}"),
            "--service-account-issuer=https://localhost".into(),
            "--authorization-mode=RBAC".into(),
            "--advertise-address=127.0.0.1".into(),
            "--endpoint-reconciler-type=none".into(),
            // A webhook is dialled at its Service's cluster IP, so on this range a local process can be the Service.
            format!("--service-cluster-ip-range={}", next_service_range()),
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition".into(),
        ];
        if cfg!(test) {
            // No test sends enough to be queued, and it costs CPU at each request. The benchmark keeps it.
            flags.push("--enable-priority-and-fairness=false".into());
        }
        let audit_log = sandbox.path("audit.log");
        if audited {
            flags.push(format!(
                "--audit-policy-file={}",
                file("audit-policy.json", &audit_policy())
            ));
            flags.push(format!("--audit-log-path={}", audit_log.display()));
        }
        flags.extend_from_slice(extra_flags);

        let plane = Self {
            api: Api::new(address, &authority.pem(), ADMIN_TOKEN),
            api_server: Mutex::new(spawn(&sandbox, &bin, "kube-apiserver", &flags)),
            api_server_flags: flags,
            others: vec![etcd],
            authority,
            pair,
            audit_log,
            address,
            bin,
            sandbox,
        };
        plane.wait_until_ready();
        plane
    }

    pub fn start_controllers(&mut self, extra_flags: &[String]) {
        let mut flags = vec![
            format!("--controllers={CONTROLLERS}"),
            // As in real clusters, each controller writes under its own name.
            "--use-service-account-credentials".into(),
            "--horizontal-pod-autoscaler-sync-period=2s".into(),
            // A pod that is created beside its quota is charged only at the next full sync.
            "--resource-quota-sync-period=5s".into(),
            "--kube-api-qps=200".into(),
            "--kube-api-burst=400".into(),
        ];
        flags.extend_from_slice(extra_flags);
        self.start_client("kube-controller-manager", CONTROLLER_TOKEN, flags);
    }

    pub fn start_scheduler(&mut self) {
        self.start_client("kube-scheduler", STAND_IN_TOKEN, Vec::new());
    }

    pub fn restart_api_server(&self) {
        let mut api_server = self.api_server.lock();
        api_server.kill();
        *api_server = spawn(
            &self.sandbox,
            &self.bin,
            "kube-apiserver",
            &self.api_server_flags,
        );
        drop(api_server);
        self.wait_until_ready();
    }

    pub fn kubeconfig(&self, token: &str, namespace: &str) -> PathBuf {
        let ca = self.sandbox.write("ca.crt", self.authority.pem());
        let cluster =
            json!({"server": format!("https://{}", self.address), "certificate-authority": ca});
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": namespace}}],
        });
        self.sandbox.write("kubeconfig", config.to_string())
    }

    fn start_client(&mut self, name: &str, token: &str, mut flags: Vec<String>) {
        let kubeconfig = format!(
            "--kubeconfig={}",
            self.kubeconfig(token, "default").display()
        );
        flags.extend([
            kubeconfig,
            "--secure-port=0".into(),
            "--leader-elect=false".into(),
        ]);
        self.others
            .push(spawn(&self.sandbox, &self.bin, name, &flags));
    }

    fn wait_until_ready(&self) {
        for path in [
            "/readyz",
            "/api/v1/namespaces/kube-system",
            "/api/v1/namespaces/default",
        ] {
            eventually("the API server", || {
                self.api_server.lock().assert_running();
                self.others.iter().for_each(Process::assert_running);
                self.api.try_get(path).ok().filter(Reply::succeeded)
            });
        }
    }
}

/// Each cluster picks addresses at random, so two that shared a range could pick the same one. These
/// are all below those of `own_ip`.
fn next_service_range() -> String {
    static COUNT: AtomicU8 = AtomicU8::new(0);
    format!("127.{}.0.0/16", 64 + COUNT.fetch_add(1, Relaxed) % 64)
}

fn spawn(sandbox: &Sandbox, bin: &Path, name: &str, flags: &[String]) -> Process {
    let mut command = sandbox.command(bin.join(name));
    sandbox.spawn(name, command.envs(GO_SETTINGS).args(flags))
}

/// Records what tests and scaleguard do, and not the control plane's own traffic.
fn audit_policy() -> String {
    let rules = json!([
        {"level": "None", "users": ["stand-in", "system:apiserver", "system:kube-controller-manager"]},
        {"level": "None", "userGroups": ["system:serviceaccounts:kube-system"]},
        {"level": "Metadata"},
    ]);
    json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": rules})
        .to_string()
}
