//! What ureq's own connections lack: TLS settings for a proxy apart from the server's, and plain requests to a proxy.

use std::io::{self, Read, Write};
use std::sync::Arc;

use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use ureq::Error;
use ureq::unversioned::transport::{
    Buffers, ConnectProxyConnector, ConnectionDetails, Connector, LazyBuffers, NextTimeout, SocksConnector,
    TcpConnector, Transport, TransportAdapter,
};

/// The layers of one request's connection, above the socket.
#[derive(Debug)]
pub(super) struct ConnectionLayers {
    pub(super) server_tls: Option<Arc<ClientConfig>>,
    pub(super) proxy_tls: Option<Arc<ClientConfig>>,
    /// The scheme, host and port of the server, where the request is sent to a proxy in its place.
    pub(super) forward_to: Option<String>,
}

impl ConnectionLayers {
    pub(super) fn connector(self) -> impl Connector {
        let socket = SocksConnector::default().chain(ConnectProxyConnector::default()).chain(TcpConnector::default());
        socket.chain(self)
    }
}

impl<In: Transport> Connector<In> for ConnectionLayers {
    type Out = Box<dyn Transport>;

    fn connect(&self, details: &ConnectionDetails<'_>, below: Option<In>) -> Result<Option<Self::Out>, Error> {
        let Some(mut transport) = below.map(Transport::boxed) else { return Ok(None) };
        // For a tunnel this is called twice, and first for the way to the proxy, which itself has no proxy.
        let tls = self.proxy_tls.as_ref().filter(|_| details.config.proxy().is_none()).or(self.server_tls.as_ref());
        if let Some(config) = tls.filter(|_| details.needs_tls()) {
            transport = Box::new(TlsTransport::over(transport, config.clone(), details)?);
        }
        if let Some(origin) = self.forward_to.clone() {
            transport = Box::new(ProxiedTransport { below: transport, origin });
        }
        Ok(Some(transport))
    }
}

struct TlsTransport {
    stream: StreamOwned<ClientConnection, TransportAdapter>,
    buffers: LazyBuffers,
}

impl TlsTransport {
    fn over(below: Box<dyn Transport>, config: Arc<ClientConfig>, details: &ConnectionDetails<'_>) -> io::Result<Self> {
        let host = details.uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let session = ClientConnection::new(config, name).map_err(io::Error::other)?;
        let mut stream = StreamOwned::new(session, TransportAdapter::new(below, details.current_time.clone()));
        stream.sock.set_timeout(details.timeout);
        stream.conn.complete_io(&mut stream.sock)?;
        let buffers = LazyBuffers::new(details.config.input_buffer_size(), details.config.output_buffer_size());
        Ok(Self { stream, buffers })
    }
}

impl Transport for TlsTransport {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        self.stream.sock.set_timeout(timeout);
        Ok(self.stream.write_all(&self.buffers.output()[..amount])?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        self.stream.sock.set_timeout(timeout);
        let count = match self.stream.read(self.buffers.input_append_buf()) {
            // Many servers hang up without a last word. The digest tells whether the body is whole.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => 0,
            read => read?,
        };
        self.buffers.input_appended(count);
        Ok(count > 0)
    }

    fn is_open(&mut self) -> bool {
        self.stream.sock.get_mut().is_open()
    }

    fn is_tls(&self) -> bool {
        true
    }
}

impl std::fmt::Debug for TlsTransport {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Encrypted")
    }
}

/// Turns `GET /path` into `GET http://host/path`. Proxies as a rule open tunnels only to the port of HTTPS.
#[derive(Debug)]
struct ProxiedTransport {
    below: Box<dyn Transport>,
    /// The `http://host` to put before the path in the request line. Empty once that line is sent.
    origin: String,
}

impl Transport for ProxiedTransport {
    fn buffers(&mut self) -> &mut dyn Buffers {
        self.below.buffers()
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        let mut output = self.below.buffers().output();
        let (method, rest) = output[..amount].split_at("GET ".len().min(amount));
        let bytes = [method, std::mem::take(&mut self.origin).as_bytes(), rest].concat();
        output.write_all(&bytes)?;
        self.below.transmit_output(bytes.len(), timeout)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        self.below.await_input(timeout)
    }

    fn is_open(&mut self) -> bool {
        self.below.is_open()
    }

    fn is_tls(&self) -> bool {
        self.below.is_tls()
    }
}
