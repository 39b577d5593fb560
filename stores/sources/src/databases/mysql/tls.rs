//! MySQL's `ssl-mode`.
//!
//! The driver takes no verifier of ours, and its own refuses what MySQL's manual makes: certificates
//! of version 1, and under `verify_ca` those of another name. Over a local socket it asks for TLS but
//! leaves the encryption out. So it connects to a private socket, whose other end does that.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use lockstep_plan::{Error, Result};
use mysql_async::{Conn, DriverError, IoError, Opts, OptsBuilder, SslOpts};
use rustls::pki_types::ServerName;
use tempfile::TempDir;
use tokio::io::{
    AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, copy_bidirectional_with_sizes,
};
use tokio::net::{TcpStream, UnixListener};
use tokio_rustls::TlsConnector;

use crate::databases::tls::{Check, client_config};

const BUFFER_BYTES: usize = 64 << 10;
const SOCKET: &str = "mysql";

pub(super) struct MySqlTls {
    /// `None` if TLS is disabled.
    connector: Option<TlsConnector>,
    /// Whether a server that offers no TLS is accepted.
    optional: bool,
}

impl MySqlTls {
    pub fn new(mode: Option<String>, authority: Option<String>) -> Result<Self> {
        let mode =
            mode.as_deref().unwrap_or(if authority.is_some() { "verify_ca" } else { "preferred" });
        let (check, optional) = match mode.to_lowercase().replace('-', "_").as_str() {
            "disabled" => return Ok(Self { connector: None, optional: true }),
            "preferred" => (Check::Nothing, true),
            "required" => (Check::Nothing, false),
            "verify_ca" => (Check::Authority, false),
            "verify_identity" => (Check::AuthorityAndName, false),
            _ => {
                return Err(Error::input(format!("unknown ssl-mode `{mode}`"))
                    .hint("use disabled, preferred, required, verify_ca or verify_identity"));
            }
        };
        let config = client_config(check, authority.as_deref().map(Path::new), None)?;
        Ok(Self { connector: Some(Arc::new(config).into()), optional })
    }

    /// A server's own local socket needs no encryption.
    pub async fn connect(&self, options: Opts) -> mysql_async::Result<Conn> {
        if let Some(connector) = self.connector.as_ref().filter(|_| options.socket().is_none()) {
            match encrypted(connector, &options).await {
                Err(mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer))
                    if self.optional => {}
                outcome => return outcome,
            }
        }
        Conn::new(options).await
    }
}

async fn encrypted(connector: &TlsConnector, options: &Opts) -> mysql_async::Result<Conn> {
    let host = options.ip_or_hostname().trim_matches(['[', ']']);
    let mut server = TcpStream::connect((host, options.tcp_port())).await?;
    server.set_nodelay(true)?;
    // A socket's path must be short, and the usual temporary folder's may not be.
    let (folder, listener) =
        listen(&std::env::temp_dir()).or_else(|_| listen(Path::new("/tmp")))?;
    let relay = async {
        let (mut driver, _) = listener.accept().await?;
        // The server's greeting and the request for TLS are the only packets in the clear.
        pass_packet(&mut server, &mut driver).await?;
        if pass_packet(&mut driver, &mut server).await.is_err() {
            // The driver gave up at the greeting, and says why itself.
            return Ok(());
        }
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let mut server = connector.connect(name, server).await?;
        tokio::spawn(async move {
            copy_bidirectional_with_sizes(&mut driver, &mut server, BUFFER_BYTES, BUFFER_BYTES)
                .await
        });
        Ok(())
    };
    let through_relay = OptsBuilder::from_opts(options.clone())
        .socket(Some(folder.path().join(SOCKET).to_string_lossy()))
        .ssl_opts(SslOpts::default());
    Ok(tokio::try_join!(Conn::new(through_relay), relay)?.0)
}

/// Listens in a new folder that only this user can enter.
fn listen(parent: &Path) -> io::Result<(TempDir, UnixListener)> {
    let folder =
        tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir_in(parent)?;
    let listener = UnixListener::bind(folder.path().join(SOCKET))?;
    Ok((folder, listener))
}

/// A packet starts with three bytes of length and one of sequence.
async fn pass_packet(
    from: &mut (impl AsyncRead + Unpin),
    to: &mut (impl AsyncWrite + Unpin),
) -> io::Result<()> {
    let header = from.read_u32_le().await?;
    let mut packet = header.to_le_bytes().to_vec();
    packet.resize(4 + (header & 0xff_ffff) as usize, 0);
    from.read_exact(&mut packet[4..]).await?;
    to.write_all(&packet).await
}

/// Whether a connection failed for want of TLS, or in its handshake.
pub(super) fn is_tls_failure(error: &mysql_async::Error) -> bool {
    match error {
        mysql_async::Error::Driver(error) => {
            matches!(error, DriverError::NoClientSslFlagFromServer)
        }
        mysql_async::Error::Io(IoError::Io(error)) => {
            error.get_ref().is_some_and(|cause| cause.is::<rustls::Error>())
        }
        _ => false,
    }
}
