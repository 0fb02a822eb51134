//! Files in and out over the link.

use std::io;

use gangway_protocol::channel::Channel;

pub async fn download(_path: &str, _channel: &mut Channel) -> io::Result<()> {
    Ok(())
}

pub async fn upload(_path: &str, _channel: &mut Channel) -> io::Result<()> {
    Ok(())
}

pub async fn inspect(_path: &str, _channel: &mut Channel) -> io::Result<()> {
    Ok(())
}
