//! The link's transport: one `docker exec`, whose standard streams reach the runner.

use std::io;

use bollard::exec::{StartExecOptions, StartExecResults};
use bollard::models::ExecConfig;
use futures::StreamExt;
use gangway_protocol::RUNNER_PATH;
use gangway_protocol::channel::CHUNK_BYTES;
use gangway_protocol::link::Transport;
use tokio_util::io::StreamReader;

use super::{DockerError, Engine};
use crate::backend::as_one_line;

/// An exec that cannot start is still attached, and the engine's complaint comes as its output.
const FAILURE_PREFIX: &[u8] = b"OCI runtime ";

impl Engine {
    pub(super) async fn connect_to_runner(
        &self,
        container: &str,
    ) -> Result<impl Transport + use<>, DockerError> {
        let exec = ExecConfig {
            // After an upgrade this is newer than the runner, which is no matter since it only passes bytes on.
            // gVisor cannot start `/proc/1/exe`.
            cmd: Some(vec![RUNNER_PATH.to_owned(), "connect".to_owned()]),
            working_dir: Some("/".to_owned()),
            attach_stdin: Some(true),
            attach_stdout: Some(true),
            tty: Some(false),
            ..Default::default()
        };
        let failed = self.failed_to("open the link");
        let created = self.docker.create_exec(container, exec).await.map_err(&failed)?;
        let options = StartExecOptions { detach: false, tty: false, output_capacity: Some(2 * CHUNK_BYTES) };
        let StartExecResults::Attached { output, input } =
            self.docker.start_exec(&created.id, Some(options)).await.map_err(&failed)?
        else {
            return Err(DockerError::Other("Docker did not attach to the link".to_owned()));
        };
        let output = output.enumerate().map(|(index, piece)| {
            let piece = piece.map_err(io::Error::other)?.into_bytes();
            if index == 0 && piece.starts_with(FAILURE_PREFIX) {
                return Err(io::Error::other(as_one_line(&String::from_utf8_lossy(&piece))));
            }
            Ok(piece)
        });
        Ok(tokio::io::join(StreamReader::new(output), input))
    }
}
