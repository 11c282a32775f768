//! An HTTP server on loopback that gives scripted replies.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

#[derive(Clone)]
pub(super) enum Reply {
    Body(Vec<u8>),
    /// A status, and header lines that each end in CRLF.
    Status(u16, &'static str),
    /// Promises the whole body, and hangs up after half.
    Cut(Vec<u8>),
    /// Sends half of the body, and the rest after [`Server::release`].
    Held(Vec<u8>),
}

#[derive(Default)]
struct State {
    replies: HashMap<String, Vec<Reply>>,
    /// The path and the whole head of each request.
    requests: Vec<(String, String)>,
    released: bool,
}

pub(super) struct Server {
    shared: Arc<(Mutex<State>, Condvar)>,
    /// An idle client. Its port is taken and has no listener, so no other test's server can answer there.
    idle: TcpStream,
}

impl Server {
    pub(super) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let idle = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let server = Self { shared: Arc::default(), idle };
        let shared = server.shared.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let shared = shared.clone();
                // A client may hang up at any moment.
                thread::spawn(move || answer(&stream, &shared).ok());
            }
        });
        server
    }

    pub(super) fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.idle.peer_addr().unwrap())
    }

    /// A URL whose connections are refused.
    pub(super) fn dead_url(&self) -> String {
        format!("http://{}/dead.tar", self.idle.local_addr().unwrap())
    }

    /// Answers `path` with each reply in turn, and then with the last for ever. Gives its URL.
    pub(super) fn serve(&self, path: &str, replies: &[Reply]) -> String {
        self.shared.0.lock().unwrap().replies.insert(path.to_owned(), replies.to_vec());
        self.url(path)
    }

    pub(super) fn file(&self, path: &str, bytes: &[u8]) -> String {
        self.serve(path, &[Reply::Body(bytes.to_vec())])
    }

    /// The head of each request for `path` so far.
    pub(super) fn requests(&self, path: &str) -> Vec<String> {
        let state = self.shared.0.lock().unwrap();
        state.requests.iter().filter(|(asked, _)| asked == path).map(|(_, head)| head.clone()).collect()
    }

    pub(super) fn release(&self) {
        self.shared.0.lock().unwrap().released = true;
        self.shared.1.notify_all();
    }
}

fn answer(mut stream: &TcpStream, (state, changed): &(Mutex<State>, Condvar)) -> io::Result<()> {
    let lines = BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let head = lines.collect::<Vec<_>>().join("\n");
    let Some(path) = head.split([' ', '?']).nth(1) else { return Ok(()) };
    let reply = {
        let mut state = state.lock().unwrap();
        state.requests.push((path.to_owned(), head.clone()));
        match state.replies.get_mut(path) {
            Some(replies) if replies.len() > 1 => replies.remove(0),
            Some(replies) => replies[0].clone(),
            None => Reply::Status(404, ""),
        }
    };
    let (status, headers, body) = match &reply {
        Reply::Status(status, headers) => (*status, *headers, &[][..]),
        Reply::Body(body) | Reply::Cut(body) | Reply::Held(body) => (200, "", &body[..]),
    };
    let length = body.len();
    let head = format!("HTTP/1.1 {status} Scripted\r\nConnection: close\r\nContent-Length: {length}\r\n{headers}\r\n");
    let (first, rest) = body.split_at(length / 2);
    stream.write_all(&[head.as_bytes(), first].concat())?;
    match reply {
        Reply::Cut(_) => return Ok(()),
        Reply::Held(_) => drop(changed.wait_while(state.lock().unwrap(), |state| !state.released)),
        Reply::Body(_) | Reply::Status(..) => {}
    }
    stream.write_all(rest)
}
