//! The link's transport: one `docker exec`, whose standard streams reach the runner.

use std::io;

use bollard::container::LogOutput;
use bollard::exec::{StartExecOptions, StartExecResults};
use bollard::models::ExecConfig;
use futures::TryStreamExt;
use gangway_protocol::channel::CHUNK_BYTES;
use gangway_protocol::link::Transport;
use tokio_util::io::StreamReader;

use super::{DockerError, Engine};

impl Engine {
    pub(super) async fn connect_to_runner(
        &self,
        container: &str,
    ) -> Result<impl Transport + use<>, DockerError> {
        let exec = ExecConfig {
            // The running binary itself, which an upgrade may have replaced on the volume.
            cmd: Some(vec!["/proc/1/exe".to_owned(), "connect".to_owned()]),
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
        let output = output.map_ok(LogOutput::into_bytes).map_err(io::Error::other);
        Ok(tokio::io::join(StreamReader::new(output), input))
    }
}
