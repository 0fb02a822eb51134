//! The bridge's own HTTP requests for an agent, which leave by the same policy as its sandbox's connections.

use std::error::Error;
use std::io;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use gangway_core::agent::Agent;
use gangway_core::host_pattern::Host;
use gangway_core::outbound::{Confidential, OutboundError};
use gangway_core::records::Records;
use gangway_core::sandbox::ByteStream;
use gangway_protocol::frames::{Destination, Verdict};
use gangway_protocol::link::Transport;
use http::header::{HOST, USER_AGENT};
use http::{HeaderValue, Request, Response, Uri};
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use rustls_platform_verifier::ConfigVerifierExt;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_util::task::AbortOnDropHandle;

use super::{Egress, Endpoint, Rules, Way, record};

type Failure = Box<dyn Error + Send + Sync>;

impl Egress {
    pub(crate) async fn request(
        &self,
        agent: &Agent,
        records: &Records,
        request: Request<Bytes>,
    ) -> Result<Response<ByteStream>, OutboundError> {
        let unfit = || {
            OutboundError::Refused("The URL must start with https:// or http://, and name a host.".to_owned())
        };
        let (destination, is_secure) = destination_of(request.uri()).ok_or_else(unfit)?;
        if !is_secure
            && request.extensions().get::<Confidential>().is_some()
            && !self.is_routed(agent, &destination)
        {
            return Err(OutboundError::Refused(format!(
                "A secret goes to {destination} only over https://."
            )));
        }
        let (verdict, allowed) = self.verdict_on(&Rules::of(agent), &destination).await;
        record(records, &agent.id, &destination, &verdict);
        let failed =
            |why: String| OutboundError::Failed(format!("The request to {destination} failed: {why}."));
        let socket = match (verdict, allowed) {
            (Verdict::Refused { reason }, _) => {
                return Err(OutboundError::Refused(destination.refused_because(&reason)));
            }
            (Verdict::Failed { reason }, _) => return Err(failed(reason)),
            (Verdict::Connected, allowed) => allowed.ok_or_else(unfit)?.socket,
        };
        exchange(socket, is_secure.then_some(&destination.host), request)
            .await
            .map_err(|error| failed(error.to_string()))
    }

    fn is_routed(&self, agent: &Agent, destination: &Destination) -> bool {
        let to = Host::parse(&destination.host).map(|host| Endpoint { host, port: destination.port });
        to.is_some_and(|to| matches!(self.policy.judge(&Rules::of(agent), &to), Ok(Way::Route(_))))
    }
}

fn destination_of(uri: &Uri) -> Option<(Destination, bool)> {
    let (is_secure, usual_port) = match uri.scheme_str()? {
        "https" => (true, 443),
        "http" => (false, 80),
        _ => return None,
    };
    let host = uri.host()?.trim_matches(['[', ']']).to_owned();
    Some((Destination { host, port: uri.port_u16().unwrap_or(usual_port) }, is_secure))
}

/// With a name, the server must prove that it has it.
async fn exchange(
    socket: TcpStream,
    name: Option<&String>,
    mut request: Request<Bytes>,
) -> Result<Response<ByteStream>, Failure> {
    socket.set_nodelay(true)?;
    let stream: Box<dyn Transport> = match name {
        Some(name) => Box::new(tls()?.connect(name.clone().try_into()?, socket).await?),
        None => Box::new(socket),
    };
    // Set here and by no caller, so that the server is asked for the very host that was judged.
    let authority = request.uri().authority().map_or("", |authority| authority.as_str());
    let host = HeaderValue::from_str(authority.rsplit('@').next().unwrap_or(authority))?;
    request.headers_mut().insert(HOST, host);
    let name = HeaderValue::from_static(concat!("gangway/", env!("CARGO_PKG_VERSION")));
    request.headers_mut().entry(USER_AGENT).or_insert(name);
    *request.uri_mut() = request.uri().path_and_query().map_or("/", |target| target.as_str()).parse()?;

    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    let connection = AbortOnDropHandle::new(tokio::spawn(connection));
    let response = sender.send_request(request.map(Full::new)).await?;
    Ok(response.map(|body| {
        body.into_data_stream().map_err(io::Error::other).inspect(move |_| _ = &connection).boxed()
    }))
}

/// Made when first needed, since reading the host's certificates takes a while.
fn tls() -> Result<TlsConnector, rustls::Error> {
    static CONNECTOR: OnceLock<Result<TlsConnector, rustls::Error>> = OnceLock::new();
    CONNECTOR.get_or_init(|| Ok(Arc::new(rustls::ClientConfig::with_platform_verifier()?).into())).clone()
}
