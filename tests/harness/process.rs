//! Child processes and temporary files that cannot outlive the test process.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU16, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::poll::eventually;

/// A temporary directory and a process group, both removed when this is dropped or the process dies.
///
/// Destructors run neither for statics nor after SIGKILL, so two shells do the work. The group's leader waits for
/// its stdin, which only this process holds, to close. The sweeper waits in turn for the leader's stdout.
pub struct Sandbox {
    dir: PathBuf,
    leader: Child,
    sweeper: Child,
    files: AtomicUsize,
}

impl Sandbox {
    pub fn new() -> Self {
        let dir = tempfile::Builder::new()
            .prefix("scaleguard-test-")
            .tempdir()
            .unwrap()
            .keep();
        let shell = |script: &str| {
            let mut command = Command::new("sh");
            // The kernel sends SIGHUP to an orphaned group that has a paused member.
            command
                .args(["-c", &format!("trap '' HUP INT TERM; read -r _; {script}")])
                .arg(&dir);
            command
                .process_group(0)
                .stdout(Stdio::null())
                .stderr(Stdio::null());
            command
        };
        let mut leader = shell("kill -s KILL 0")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let sweep = r#"rm -rf "$0" || { sleep 1; rm -rf "$0"; }"#;
        let sweeper = shell(sweep)
            .stdin(leader.stdout.take().unwrap())
            .spawn()
            .unwrap();
        Self {
            dir,
            leader,
            sweeper,
            files: AtomicUsize::new(0),
        }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// A path that ends in `name` and that nothing else uses.
    pub fn path(&self, name: &str) -> PathBuf {
        self.dir
            .join(format!("{}-{name}", self.files.fetch_add(1, Relaxed)))
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::write(&path, contents).unwrap();
        path
    }

    /// A command whose process will belong to the sandbox.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.process_group(self.leader.id().try_into().unwrap());
        // All traffic stays on loopback, whatever name it is sent to.
        for proxy in ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"] {
            command.env_remove(proxy);
        }
        command
    }

    /// Starts a command from [`Self::command`] in the background, with its output in a log.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Process {
        let log = self.path(&format!("{name}.log"));
        let file = File::create(&log).unwrap();
        command
            .stdin(Stdio::null())
            .stdout(file.try_clone().unwrap())
            .stderr(file);
        let child = command
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        Process {
            name: name.to_owned(),
            child: Mutex::new(child),
            log,
        }
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // Waiting closes the leader's stdin.
        let _ = self.leader.wait();
        let _ = self.sweeper.wait();
    }
}

/// A background process, killed on drop.
pub struct Process {
    name: String,
    child: Mutex<Child>,
    log: PathBuf,
}

impl Process {
    pub fn id(&self) -> u32 {
        self.child.lock().id()
    }

    /// Everything it has written to stdout and stderr.
    pub fn log(&self) -> String {
        String::from_utf8_lossy_owned(fs::read(&self.log).unwrap_or_default())
    }

    /// Sends `TERM`, `KILL`, `STOP` or `CONT`.
    pub fn signal(&self, signal: &str) {
        self.assert_running();
        Output::of(
            Command::new("sh").args(["-c", &format!("kill -s {signal} {}", self.id())]),
            "",
        )
        .ok();
    }

    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().try_wait().unwrap()
    }

    pub fn wait(&self) -> ExitStatus {
        eventually(&format!("{} to exit", self.name), || self.exit_status())
    }

    pub fn kill(&self) {
        let mut child = self.child.lock();
        let _ = child.kill();
        let _ = child.wait();
    }

    #[track_caller]
    pub fn assert_running(&self) {
        if let Some(status) = self.exit_status() {
            panic!("{} ended with {status}:\n{}", self.name, self.log_tail());
        }
    }

    pub fn log_tail(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(15)..].join("\n")
    }

    /// The most resident memory it has held, in bytes.
    pub fn peak_memory(&self) -> u64 {
        self.status_bytes("VmHWM:")
    }

    /// The same without the program's own code, which is several times larger in a debug build.
    pub fn peak_data_memory(&self) -> u64 {
        self.peak_memory()
            .saturating_sub(self.status_bytes("RssFile:"))
    }

    fn status_bytes(&self, field: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let line = status
            .lines()
            .find_map(|line| line.strip_prefix(field))
            .unwrap();
        line.trim_end_matches("kB").trim().parse::<u64>().unwrap() * 1024
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A command that ran to its end.
#[derive(Debug)]
pub struct Output {
    pub command: String,
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn of(command: &mut Command, stdin: &str) -> Self {
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        let mut pipe = child.stdin.take().unwrap();
        let output = std::thread::scope(|scope| {
            scope.spawn(move || pipe.write_all(stdin.as_bytes()));
            child.wait_with_output().unwrap()
        });
        Self {
            command: format!(
                "{:?} {:?}",
                command.get_program(),
                command.get_args().collect::<Vec<_>>()
            ),
            code: output.status.code(),
            stdout: String::from_utf8_lossy_owned(output.stdout),
            stderr: String::from_utf8_lossy_owned(output.stderr),
        }
    }

    pub fn succeeded(&self) -> bool {
        self.code == Some(0)
    }

    /// Asserts success.
    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(
            self.succeeded(),
            "{} failed:\n{}{}",
            self.command,
            self.stdout,
            self.stderr
        );
        self
    }

    /// Asserts failure, with `words` on stderr.
    #[track_caller]
    pub fn failed(self, words: &str) -> Self {
        assert!(
            !self.succeeded() && self.stderr.contains(words),
            "expected a failure with {words:?}: {self:#?}"
        );
        self
    }
}

/// A loopback address of this process's own, so that concurrent runs cannot take each other's ports.
pub fn own_ip() -> Ipv4Addr {
    let [_, high, middle, low] = std::process::id().to_be_bytes();
    Ipv4Addr::new(127, 128 | high, middle, low)
}

/// An address for a child to listen on. Each is handed out once, in rising order, from below the ephemeral ports.
pub fn free_address() -> SocketAddr {
    static NEXT_PORT: AtomicU16 = AtomicU16::new(20000);
    let mut candidates =
        (0..100).map(|_| SocketAddr::from((own_ip(), NEXT_PORT.fetch_add(1, Relaxed))));
    candidates
        .find(|address| TcpListener::bind(address).is_ok())
        .expect("the harness needs all of 127.0.0.0/8")
}
