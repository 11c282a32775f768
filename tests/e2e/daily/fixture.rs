//! A small package, and a run of the tool that is watched as it goes.

use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use crate::support::Project;

/// Only a fault takes this long.
const PATIENCE: Duration = Duration::from_secs(120);

/// The package `app` with these lines at the end of its manifest, and these files.
pub(crate) fn package(declared: &str, files: &str) -> Project {
    Project::new(&format!(
        "-- Cargo.toml\n[package]\nname = 'app'\nedition = '2024'\n[workspace]\n[profile.dev]\ndebug = false\n{declared}\n{files}"
    ))
}

/// The tool at work, with both its streams as one text.
pub(crate) struct Running {
    child: Child,
    keys: Box<dyn Write>,
    pieces: Receiver<Vec<u8>>,
    text: String,
    /// How much of it has been waited for.
    seen: usize,
}

impl Running {
    pub(crate) fn start(mut command: Command) -> Self {
        let (printed, writer) = std::io::pipe().unwrap();
        let mut child =
            command.stdin(Stdio::piped()).stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
        let keys = child.stdin.take().unwrap();
        Self::of(child, keys, printed)
    }

    pub(crate) fn of(child: Child, keys: impl Write + 'static, mut printed: impl Read + Send + 'static) -> Self {
        let (sender, pieces) = mpsc::channel();
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = printed.read(&mut buffer)
                && sender.send(buffer[..length].to_vec()).is_ok()
            {}
        });
        Self { child, keys: Box::new(keys), pieces, text: String::new(), seen: 0 }
    }

    /// Returns what was printed from the last wait up to the end of `wanted`.
    #[track_caller]
    pub(crate) fn until(&mut self, wanted: &str) -> String {
        loop {
            if let Some(at) = self.text[self.seen..].find(wanted) {
                let start = self.seen;
                self.seen = start + at + wanted.len();
                return self.text[start..self.seen].to_owned();
            }
            let Ok(piece) = self.pieces.recv_timeout(PATIENCE) else { panic!("no {wanted:?} came in:\n{}", self.text) };
            self.text += &String::from_utf8_lossy(&piece);
        }
    }

    pub(crate) fn types(&mut self, keys: &str) -> &mut Self {
        self.keys.write_all(keys.as_bytes()).unwrap();
        self
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn interrupt(&self) {
        assert!(Command::new("sh").args(["-c", &format!("kill -INT {}", self.child.id())]).status().unwrap().success());
    }

    #[track_caller]
    pub(crate) fn exits(mut self, code: i32) {
        assert_eq!(self.child.wait().unwrap().code(), Some(code), "{}", self.text);
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
