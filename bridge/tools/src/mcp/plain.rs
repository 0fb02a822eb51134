//! A transport that is one stream of messages, and a way to send one.

use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use gangway_core::mcp::Failure;
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;

use super::Result;

pub struct Plain {
    pub incoming: BoxStream<'static, ServerJsonRpcMessage>,
    pub send: Box<dyn Fn(Vec<u8>) -> BoxFuture<'static, Result<()>> + Send>,
}

impl Transport<RoleClient> for Plain {
    type Error = Failure;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = Result<()>> + Send + 'static {
        let sending = serde_json::to_vec(&message).map(&self.send);
        async { sending.map_err(|error| Failure::Unavailable(error.to_string()))?.await }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        self.incoming.next().await
    }

    async fn close(&mut self) -> Result<()> {
        self.incoming = futures::stream::empty().boxed();
        Ok(())
    }
}
