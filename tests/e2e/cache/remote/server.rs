//! The server on loopback, a gateway before it, and what a run said of them.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::cache::fixture::{backend_works, cache, json};
use crate::support::{Project, Said, skipped, succeeds};

pub(crate) struct Server {
    process: Child,
    pub(crate) address: String,
    pub(crate) folder: PathBuf,
}

pub(crate) struct Gateway {
    process: Child,
    pub(crate) address: String,
    log: tempfile::NamedTempFile,
}

impl Server {
    /// `None` if the test has to be skipped.
    pub(crate) fn start(project: &Project) -> Option<Self> {
        Self::with(project, |command| _ = command.args(["--local-server-instance", "team/ci"]))
    }

    /// One that also executes, so many actions at once. Its workers have this machine's /usr and nothing else.
    pub(crate) fn executing(project: &Project, jobs: usize) -> Option<Self> {
        if !succeeds(Command::new("bwrap").args(["--unshare-user", "--ro-bind", "/", "/", "true"])) {
            skipped("bubblewrap is not on PATH, or does not work here");
            return None;
        }
        Self::with(project, |command| {
            // A test may put a `bwrap` of its own there.
            let own_tools = project.outside.join("server-tools");
            command.env("PATH", format!("{}:{}", own_tools.display(), std::env::var("PATH").unwrap()));
            let runner = Path::new(command.get_program()).with_file_name("buildbox-run");
            command
                .arg("--buildbox-run")
                .arg(runner)
                .args([format!("--jobs={jobs}"), "--runner-arg=--staging-mode=copy-or-link".into()]);
            for folder in ["/usr", "/bin", "/lib", "/lib64"].map(Path::new).into_iter().filter(|folder| folder.exists())
            {
                command.arg(format!(
                    "--runner-arg=--ro-bind-mount={}:{}",
                    folder.canonicalize().unwrap().display(),
                    folder.display()
                ));
            }
        })
    }

    fn with(project: &Project, more: impl FnOnce(&mut Command)) -> Option<Self> {
        let Some(program) = std::env::var_os("RUNFILES_TEST_CASD") else {
            skipped("RUNFILES_TEST_CASD does not name buildbox-casd");
            return None;
        };
        let folder = project.outside.join("server");
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let mut command = Command::new(program);
        command.args(["--bind", &address, "--reserved", "10M"]);
        more(&mut command);
        command.arg(format!("--bind=unix:{}", project.outside.join("server.sock").display())).arg(&folder);
        let mut server = Self { process: command.stderr(Stdio::null()).spawn().unwrap(), address, folder };
        while TcpStream::connect(&server.address).is_err() {
            assert!(server.process.try_wait().unwrap().is_none(), "the server did not start");
            std::thread::sleep(Duration::from_millis(20));
        }
        backend_works().then_some(server)
    }

    /// The tool's arguments for explained JSON events, with this server.
    pub(crate) fn json(&self, more: &str) -> String {
        with(&format!("grpc://{}", self.address), more)
    }

    /// Where it keeps the blob with this content.
    pub(crate) fn place_of(&self, content: impl AsRef<[u8]>) -> PathBuf {
        self.object("cas", &format!("{:x}", Sha256::digest(content)))
    }

    pub(crate) fn object(&self, kind: &str, hash: &str) -> PathBuf {
        self.folder.join(kind).join("objects").join(&hash[..2]).join(&hash[2..])
    }

    pub(crate) fn id(&self) -> u32 {
        self.process.id()
    }

    pub(crate) fn signal(&self, name: &str) {
        Said::by(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.process.id())])).exits(0);
    }

    /// See gateway.py for what can be `wanted`. It needs Python with grpcio.
    pub(crate) fn behind_gateway(&self, mut wanted: Value) -> Gateway {
        let log = tempfile::NamedTempFile::new().unwrap();
        wanted["server"] = self.address.clone().into();
        wanted["log"] = log.path().to_str().into();
        let mut command = Command::new(std::env::var_os("RUNFILES_TEST_PYTHON").unwrap_or_else(|| "python3".into()));
        command.args(["-c", include_str!("gateway.py"), &wanted.to_string()]);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let port = BufReader::new(process.stdout.take().unwrap()).lines().next().expect("the gateway needs grpcio");
        Gateway { process, address: format!("127.0.0.1:{}", port.unwrap()), log }
    }

    /// An address at which `copy` carries each direction of each connection. When it returns, the connection ends.
    pub(crate) fn behind_relay(
        &self,
        copy: impl Fn(&mut TcpStream, &mut TcpStream) + Clone + Send + 'static,
    ) -> SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = self.address.clone();
        let address = listener.local_addr().unwrap();
        std::thread::spawn(move || {
            for near in listener.incoming().map(Result::unwrap) {
                let far = TcpStream::connect(&server).unwrap();
                for (mut from, mut to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
                    let copy = copy.clone();
                    std::thread::spawn(move || {
                        copy(&mut from, &mut to);
                        let _ = [from, to].map(|end| end.shutdown(Shutdown::Both));
                    });
                }
            }
        });
        address
    }
}

impl Gateway {
    /// For each call of `method` so far, the offset of its stream or the number of blobs in its batch.
    pub(crate) fn calls(&self, method: &str) -> Vec<u64> {
        let log = fs::read_to_string(&self.log).unwrap();
        log.lines().filter_map(|line| line.strip_prefix(method)?.strip_prefix(' ')?.parse().ok()).collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

pub(crate) fn with(url: &str, more: &str) -> String {
    json(&format!("--remote-cache {url} --remote-instance team/ci {more}"))
}

/// Leaves this machine knowing no result.
pub(crate) fn forget(project: &Project) {
    fs::remove_dir_all(cache(project)).unwrap();
}

/// Builds with plain Cargo. Each pass then has one key and no unit a record, so that calls can be counted.
pub(crate) fn unobserved(project: Project) -> Project {
    project.cargo("test --no-run").exits(0);
    project
}

/// Checks how many results were downloaded and uploaded, and that there was no warning, or one with this text.
#[track_caller]
pub(crate) fn expect_traffic(said: &Said, traffic: [u64; 2], warning: Option<&str>) {
    let events = said.events("remote-cache");
    assert_eq!(["downloaded", "uploaded"].map(|way| events[0][way].as_u64().unwrap()), traffic, "{said}");
    let mut warnings = said.events("warning");
    warnings.retain(|event| event["message"].as_str().unwrap().contains("remote cache"));
    assert_eq!(warnings.len(), usize::from(warning.is_some()), "{said}");
    assert!(warning.is_none_or(|text| warnings[0]["message"].as_str().unwrap().contains(text)), "{said}");
}
