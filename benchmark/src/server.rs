//! A remote cache on loopback, for as long as the benchmark runs.

use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::disk;

pub(crate) struct Server {
    process: Child,
    address: String,
}

impl Server {
    /// Starts `buildbox-casd`, with an empty store in `folder`.
    pub(crate) fn start(program: &Path, folder: &Path) -> Result<Self> {
        disk::remove(folder)?;
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
        let mut command = Command::new(program);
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
