//! A TCP relay in front of the server, which counts what is sent to the server.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// The text with which each generated data file starts.
pub(super) const DATA: &str = "This is file ";

pub(super) struct Relay {
    pub(super) address: String,
    /// The number of bytes sent, and the number of data files sent.
    counts: Arc<[AtomicU64; 2]>,
}

impl Relay {
    pub(super) fn to(server: &str) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let server = server.to_owned();
        let counts = Arc::default();
        let relay = Self { address: listener.local_addr()?.to_string(), counts: Arc::clone(&counts) };
        std::thread::spawn(move || -> io::Result<()> {
            loop {
                let near = listener.accept()?.0;
                let far = TcpStream::connect(&server)?;
                let counts = Arc::clone(&counts);
                [&near, &far].into_iter().try_for_each(|end| end.set_nodelay(true))?;
                let mut from = far.try_clone()?;
                let mut to = near.try_clone()?;
                std::thread::spawn(move || io::copy(&mut from, &mut to));
                std::thread::spawn(move || carry(near, far, &counts));
            }
        });
        Ok(relay)
    }

    pub(super) fn sent(&self) -> u64 {
        self.counts[0].load(Ordering::Relaxed)
    }

    /// The number of data files sent. It misses the few files whose text is cut in two by a frame's header.
    pub(super) fn data_files(&self) -> u64 {
        self.counts[1].load(Ordering::Relaxed)
    }
}

fn carry(mut from: TcpStream, mut to: TcpStream, [bytes, files]: &[AtomicU64; 2]) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 16];
    let mut matched = 0;
    while let length @ 1.. = from.read(&mut buffer)? {
        for byte in &buffer[..length] {
            // `T` occurs only at the start of `DATA`, so after a mismatch only a `T` can begin a new match.
            matched = if *byte == DATA.as_bytes()[matched] { matched + 1 } else { usize::from(*byte == b'T') };
            if matched == DATA.len() {
                files.fetch_add(1, Ordering::Relaxed);
                matched = 0;
            }
        }
        bytes.fetch_add(length as u64, Ordering::Relaxed);
        to.write_all(&buffer[..length])?;
    }
    to.shutdown(Shutdown::Both)
}
