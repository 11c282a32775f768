//! Opens the connection to the server and watches its traffic, to tell a slow connection from a silent server.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio_util::io::{InspectReader, InspectWriter};
use tonic::transport::{Channel, ClientTlsConfig, Endpoint, Error};

use super::server::ServerConfig;

/// The slowest rate, in bytes a second, at which written data is assumed to drain from unseen buffers on the way.
const SLOWEST: f64 = 65_536.0;
/// The longest time for which written data is assumed to be still draining from buffers on the way to the server.
const LONGEST_DRAIN: Duration = Duration::from_secs(60);

/// The time until which the connection is known, or assumed, to be busy.
#[derive(Clone)]
pub(crate) struct ConnectionActivity(Arc<Mutex<Instant>>);

impl ConnectionActivity {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Mutex::new(Instant::now())))
    }

    pub(crate) fn silence(&self) -> Duration {
        self.until().elapsed()
    }

    fn note(&self, written: usize) {
        let mut until = self.until();
        let now = Instant::now();
        *until = (now.max(*until) + Duration::from_secs_f64(written as f64 / SLOWEST)).min(now + LONGEST_DRAIN);
    }

    fn until(&self) -> MutexGuard<'_, Instant> {
        self.0.lock().expect("nothing panics under this lock")
    }
}

/// Makes a gRPC channel that connects at the first call, and again whenever the connection is lost.
pub(crate) fn channel(
    ServerConfig { uri, identity, .. }: &ServerConfig,
    activity: ConnectionActivity,
) -> Result<Channel, Error> {
    let is_secure = uri.scheme_str() == Some("https");
    let mut endpoint = Endpoint::from(uri.clone()).http2_adaptive_window(true);
    if is_secure {
        let trust = ClientTlsConfig::new().with_native_roots();
        endpoint = endpoint.tls_config(identity.iter().cloned().fold(trust, ClientTlsConfig::identity))?;
    }
    let port = uri.port_u16().unwrap_or(if is_secure { 443 } else { 80 });
    let address = format!("{}:{port}", uri.host().unwrap_or_default());
    Ok(endpoint.connect_with_connector_lazy(tower::service_fn(move |_| {
        let address = address.clone();
        let reading = activity.clone();
        let writing = activity.clone();
        async move {
            let stream = TcpStream::connect(address).await?;
            stream.set_nodelay(true)?;
            let stream = InspectReader::new(stream, move |_| reading.note(0));
            std::io::Result::Ok(TokioIo::new(InspectWriter::new(stream, move |bytes| writing.note(bytes.len()))))
        }
    })))
}
