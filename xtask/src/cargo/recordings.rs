//! How each stand-in sends the tool a *recording*: the arguments, folder and variables that Cargo started it with.
//!
//! A recording holds all of the user's variables. So it goes through a socket, and never to a disk. Where no socket can
//! be made, as on Windows, it goes through a file in the same private folder.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};

use crate::files;

/// Collects the messages sent to `address` while `work` runs. Returns the result of `work`, and all the messages
/// joined in their order of arrival, with no separators.
pub(super) fn receive_during<T>(address: &Path, work: impl FnOnce() -> Result<T>) -> Result<(T, Vec<u8>)> {
    #[cfg(unix)]
    if let Ok(listener) = socket::at(address, |path| std::os::unix::net::UnixListener::bind(path)) {
        return socket::receive_during(listener, address, work);
    }
    files::create_private(address).with_context(|| format!("cannot make {}", address.display()))?;
    Ok((work()?, fs::read(address)?))
}

/// Sends `message` to the tool, which is receiving at `address`. The message must not be empty.
pub(super) fn send(address: &Path, message: &[u8]) -> Result<()> {
    let attempt = || -> io::Result<()> {
        #[cfg(unix)]
        if !address.is_file() {
            return socket::connect(address)?.write_all(message);
        }
        File::options().append(true).open(address)?.write_all(message)
    };
    attempt().with_context(|| format!("cannot write to {}", address.display()))
}

#[cfg(unix)]
mod socket {
    use std::io::{self, Read};
    use std::os::unix::net::{UnixListener, UnixStream};
    use std::path::Path;

    use anyhow::{Context, Result};

    pub(super) fn receive_during<T>(
        listener: UnixListener,
        address: &Path,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<(T, Vec<u8>)> {
        // After an error the listener is closed, so that no stand-in waits for it.
        let receiving = std::thread::spawn(move || -> io::Result<_> {
            let mut all = Vec::new();
            while listener.accept()?.0.read_to_end(&mut all)? > 0 {}
            Ok(all)
        });
        let result = work();
        // An empty message tells the receiving thread to stop.
        let has_told = connect(address).map(drop);
        let result = result?;
        has_told.with_context(|| format!("cannot reach {}", address.display()))?;
        let all = receiving.join().expect("receiving does not panic");
        Ok((result, all.context("cannot receive what Cargo would run")?))
    }

    pub(super) fn connect(address: &Path) -> io::Result<UnixStream> {
        loop {
            match at(address, |path| UnixStream::connect(path)) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                connected => return connected,
            }
        }
    }

    /// Calls `open` on `address`. A socket's path holds about 100 bytes, so a longer one goes through `/proc/self/fd`.
    pub(super) fn at<T>(address: &Path, open: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
        match (open(address), address.parent().zip(address.file_name())) {
            (Err(error), Some((folder, name))) if error.kind() == io::ErrorKind::InvalidInput => {
                let folder = std::fs::File::open(folder)?;
                open(&Path::new("/proc/self/fd").join(std::os::fd::AsRawFd::as_raw_fd(&folder).to_string()).join(name))
            }
            (opened, _) => opened,
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn messages_come_in_order_and_reach_no_file_however_long_the_path() {
        let top = tempfile::tempdir().unwrap();
        for folder in [top.path().to_owned(), top.path().join("long".repeat(40))] {
            fs::create_dir_all(&folder).unwrap();
            let address = folder.join("log");
            let send_all = || [&b"one"[..], b"two"].into_iter().try_for_each(|message| send(&address, message));
            assert_eq!(receive_during(&address, send_all).unwrap().1, b"onetwo");
            assert!(!address.is_file());
        }
    }
}
