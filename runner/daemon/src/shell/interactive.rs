use gangway_protocol::channel::Channel;
use gangway_protocol::frames::Shell;

pub async fn serve(_shell: Shell, _channel: &mut Channel) -> std::io::Result<()> {
    Ok(())
}
