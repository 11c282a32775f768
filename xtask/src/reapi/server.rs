//! Where the server is, and what it is told with each call.

use std::path::Path;
use std::time::Duration;

use tonic::metadata::{AsciiMetadataKey, AsciiMetadataValue};
use tonic::transport::{Identity, Uri};

use super::options::{Options, Seconds};
use crate::error::UsageError;

const PATIENCE: Duration = Duration::from_secs(10);
/// The most characters of a server's own words that are shown.
const MOST_QUOTED: usize = 300;
/// The shortest header value that is masked in messages. A shorter value is a setting, and masking it garbles words.
const SHORTEST_SECRET: usize = 5;

/// A server's address and the settings for calling it. The type is not `Debug`, as it holds credentials.
#[derive(Clone)]
pub(crate) struct ServerConfig {
    /// The address as the user wrote it.
    pub(crate) address: String,
    pub(crate) uri: Uri,
    pub(crate) instance: String,
    pub(crate) headers: Vec<(AsciiMetadataKey, AsciiMetadataValue)>,
    pub(crate) uploads: bool,
    pub(crate) patience: Duration,
    /// How long an action may stay queued while no action of this command runs.
    #[cfg_attr(not(remote_execution), expect(dead_code))]
    pub(crate) queue_patience: Duration,
    pub(crate) identity: Option<Identity>,
}

impl ServerConfig {
    /// `flag` names the command-line flag that gave the `address`, for error messages.
    pub(super) fn new(flag: &str, address: &str, options: &Options) -> Result<Self, UsageError> {
        let given = |seconds: Option<Seconds>| seconds?.0;
        let patience = given(options.remote_timeout).unwrap_or(PATIENCE);
        let lines =
            options.remote_header.iter().flatten().flat_map(|text| text.lines()).filter(|line| !line.trim().is_empty());
        Ok(Self {
            address: address.to_owned(),
            uri: uri(address).map_err(|why| UsageError(format!("the address of `{flag}` {why}")))?,
            instance: options.remote_instance.as_deref().unwrap_or_default().trim().trim_matches('/').to_owned(),
            headers: (1..).zip(lines).map(|(number, line)| header(line, number)).collect::<Result<_, _>>()?,
            uploads: options.remote_upload.unwrap_or_default(),
            queue_patience: given(options.remote_queue_timeout).unwrap_or(3 * patience),
            identity: identity(options)?,
            patience,
        })
    }

    /// What the server said, on one line and without any credentials that it echoed.
    pub(crate) fn quote(&self, text: &str) -> String {
        let values = self.headers.iter().filter_map(|(_, value)| value.to_str().ok());
        // A scheme such as `Bearer` stands before the secret, which may be echoed alone.
        let secrets =
            values.filter_map(|value| value.split_whitespace().last()).filter(|secret| secret.len() >= SHORTEST_SECRET);
        let shown = secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "***"));
        shown.chars().map(|c| if c.is_control() { ' ' } else { c }).take(MOST_QUOTED).collect()
    }
}

fn identity(options: &Options) -> Result<Option<Identity>, UsageError> {
    let read = |flag, file: &Path| {
        std::fs::read(file).map_err(|error| UsageError(format!("cannot read {} for `{flag}`: {error}", file.display())))
    };
    match (&options.remote_client_certificate, &options.remote_client_key) {
        (None, None) => Ok(None),
        (None, Some(_)) => Err(UsageError("`--remote-client-key` needs `--remote-client-certificate FILE`".to_owned())),
        (Some(certificate), key) => Ok(Some(Identity::from_pem(
            read("--remote-client-certificate", certificate)?,
            read("--remote-client-key", key.as_ref().unwrap_or(certificate))?,
        ))),
    }
}

fn uri(address: &str) -> Result<Uri, &'static str> {
    let (scheme, rest) = match address.split_once("://") {
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("grpc") => ("http", rest),
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("grpcs") => ("https", rest),
        _ => return Err("must start with grpc:// or grpcs://"),
    };
    let authority = rest.strip_suffix('/').unwrap_or(rest);
    if authority.contains('@') {
        return Err("holds credentials; give them with `--remote-header`");
    } else if authority.contains(['/', '?', '#']) {
        return Err("has more than a host and a port; give an instance with `--remote-instance`");
    }
    let is_whole = |uri: &Uri| {
        uri.host().is_some_and(|host| !host.is_empty() && (uri.port().is_some() || host.len() == authority.len()))
    };
    format!("{scheme}://{authority}").parse().ok().filter(is_whole).ok_or("has no valid host and port")
}

/// Parses a header in Bazel's form `NAME=VALUE`, or HTTP's `NAME: VALUE`. An error quotes no part of the header.
fn header(line: &str, number: usize) -> Result<(AsciiMetadataKey, AsciiMetadataValue), UsageError> {
    let wrong = |why| UsageError(format!("header {number} of `--remote-header` {why}"));
    let (name, value) = line.split_once(['=', ':']).ok_or_else(|| wrong("is not NAME=VALUE"))?;
    let name = name.trim().parse().map_err(|_| wrong("has a name that gRPC does not allow for text"))?;
    let value = Some(value.trim()).filter(|value| value.is_ascii()).and_then(|value| value.parse().ok());
    let mut value: AsciiMetadataValue = value.ok_or_else(|| wrong("has a value that is not printable ASCII"))?;
    value.set_sensitive(true);
    Ok((name, value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_a_scheme_a_host_and_perhaps_a_port() {
        assert_eq!(uri("grpc://cache.example:9092/").unwrap(), "http://cache.example:9092/");
        assert_eq!(uri("GRPCS://[::1]").unwrap(), "https://[::1]/");
        for (address, complaint) in [
            ("cache.example:9092", "must start with"),
            ("https://cache.example", "must start with"),
            ("grpcs://key@cache.example", "holds credentials"),
            ("grpc://cache.example/main", "--remote-instance"),
            ("grpc://cache.example:99999", "no valid host"),
            ("grpc://:1", "no valid host"),
            ("grpc://", "no valid host"),
        ] {
            assert!(uri(address).unwrap_err().contains(complaint), "{address}");
        }
    }

    #[test]
    fn a_header_is_read_as_typed_and_never_quoted() {
        for line in ["Authorization=Basic YTpi==", " authorization: Basic YTpi== \r"] {
            let (name, value) = header(line, 1).unwrap();
            assert_eq!((name.as_str(), value.to_str().unwrap()), ("authorization", "Basic YTpi=="));
        }
        for line in ["hunter2", "hunter2 x=y", "key=hunter2\u{e9}", "key-bin=hunter2"] {
            let UsageError(message) = header(line, 3).unwrap_err();
            assert!(message.starts_with("header 3 ") && !message.contains("hunter2"), "{message}");
        }
    }
}
