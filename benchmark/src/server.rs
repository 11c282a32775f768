//! A remote cache or executor on loopback, for as long as the benchmark runs.

use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::disk;

pub(crate) struct Server {
    process: Child,
    pub(crate) address: String,
}

impl Server {
    /// Starts `buildbox-casd`, with an empty store in `folder`.
    pub(crate) fn start(program: &Path, folder: &Path) -> Result<Self> {
        Self::with(Command::new(program), folder)
    }

    /// The platform properties for actions, sorted. Without them, actions run as a root user that may not map users.
    #[cfg(feature = "remote-cache")]
    pub(crate) const PLATFORM: [(&str, &str); 2] = [("unixGID", "1000"), ("unixUID", "1000")];

    /// Starts `buildbox-casd` as an executor of `jobs` actions at once, which see the host's programs and libraries.
    #[cfg(feature = "remote-cache")]
    pub(crate) fn executing(program: &Path, folder: &Path, jobs: usize) -> Result<Self> {
        let mut command = Command::new(program);
        command.arg("--buildbox-run").arg(program.with_file_name("buildbox-run")).arg(format!("--jobs={jobs}"));
        command.arg(format!("--bind=unix:{}.sock", folder.display())).arg("--runner-arg=--staging-mode=copy-or-link");
        for seen in ["/usr", "/bin", "/lib", "/lib64"] {
            let real = Path::new(seen).canonicalize();
            command.args(real.map(|real| format!("--runner-arg=--ro-bind-mount={}:{seen}", real.display())));
        }
        Self::with(command, folder)
    }

    fn with(mut command: Command, folder: &Path) -> Result<Self> {
        let program = command.get_program().to_owned();
        disk::remove(folder)?;
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
        command.args(["--bind", &address, "--reserved", "10M"]).arg(folder).stderr(Stdio::null());
        let process = command.spawn().with_context(|| format!("cannot start {}", program.display()))?;
        let mut server = Self { process, address };
        while TcpStream::connect(&server.address).is_err() {
            ensure!(server.process.try_wait()?.is_none(), "{} ended at once", program.display());
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(server)
    }

    pub(crate) fn url(&self) -> String {
        format!("grpc://{}", self.address)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
