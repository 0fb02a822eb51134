//! An interactive terminal, over a WebSocket.

use super::Routes;

pub fn routes() -> Routes {
    Routes::new()
}
