//! Files in and out over the link.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use gangway_protocol::channel::Channel;
use gangway_protocol::frames::{FileInfo, FileReply, MAX_FILE_BYTES};
use gangway_protocol::result::Image;
use gangway_protocol::{HOME, SPILL_FOLDER};
use tokio::time::timeout;

use crate::encoding::SAMPLE_BYTES;
use crate::file::{self, Content, Draft, name};
use crate::tools::blocking;
use crate::{context, picture};

/// How much of a file is in memory at a time.
const BLOCK_BYTES: usize = 1024 * 1024;

/// How long the other side may leave a transfer standing.
const STALL_PATIENCE: Duration = Duration::from_secs(300);

pub async fn download(path: &str, channel: &mut Channel) -> io::Result<()> {
    let path = locate(path).await;
    let content = match open(&path).await {
        Ok(content) if content.size() > MAX_FILE_BYTES => Err(file::too_large(MAX_FILE_BYTES)),
        opened => opened,
    };
    let content = match content {
        Ok(content) => Arc::new(content),
        Err(error) => return channel.sender.send(&refusal("read", &path, &error)).await,
    };
    channel.sender.send(&success(&path, content.size(), None)).await?;
    for start in (0..content.size()).step_by(BLOCK_BYTES) {
        let content = content.clone();
        // On an error the stream stops without its end, which tells the bridge that it is incomplete.
        let block = blocking(move || content.read(start, BLOCK_BYTES)).await?;
        timeout(STALL_PATIENCE, channel.sender.send_bytes(&block)).await??;
    }
    channel.sender.end_bytes().await
}

pub async fn upload(path: &str, channel: &mut Channel) -> io::Result<()> {
    let names_a_folder = path.ends_with('/');
    let path = locate(path).await;
    let received =
        if names_a_folder { Err(io::ErrorKind::IsADirectory.into()) } else { receive(&path, channel).await };
    match received {
        Ok(size) => channel.sender.send(&success(&path, size, None)).await,
        Err(error) => channel.sender.send(&refusal("write", &path, &error)).await,
    }
}

pub async fn inspect(path: &str, channel: &mut Channel) -> io::Result<()> {
    let path = locate(path).await;
    let reply = match open(&path).await {
        Ok(content) => success(&path, content.size(), blocking(move || image_in(&content)).await),
        Err(error) => refusal("read", &path, &error),
    };
    channel.sender.send(&reply).await
}

async fn locate(path: &str) -> PathBuf {
    let written = context::resolve(path, || HOME.into());
    blocking(move || name::locate(&written)).await
}

async fn open(path: &Path) -> io::Result<Content> {
    let path = path.to_owned();
    blocking(move || Content::open(&path)).await
}

/// Returns the file's size. On any error the draft is dropped, and the old file stays.
async fn receive(path: &Path, channel: &mut Channel) -> io::Result<u64> {
    let path = path.to_owned();
    if path.starts_with(SPILL_FOLDER) {
        blocking(crate::spill::make_room).await?;
    }
    let mut draft = blocking(move || Draft::begin(&path)).await?;
    let (mut block, mut size) = (Vec::new(), 0);
    while let Some(bytes) = timeout(STALL_PATIENCE, channel.receiver.receive_bytes()).await?? {
        size += bytes.len() as u64;
        if size > MAX_FILE_BYTES {
            return Err(file::too_large(MAX_FILE_BYTES));
        }
        block.extend_from_slice(&bytes);
        if block.len() >= BLOCK_BYTES {
            let block = std::mem::take(&mut block);
            draft = blocking(move || draft.write(&block).map(|()| draft)).await?;
        }
    }
    blocking(move || draft.write(&block).and_then(|()| draft.commit())).await?;
    Ok(size)
}

fn image_in(content: &Content) -> Option<Image> {
    content.read(0, SAMPLE_BYTES).ok().filter(|start| picture::is_picture(start))?;
    Some(picture::for_model(&content.read_all(picture::MAX_FILE_BYTES).ok()?).ok()?.image)
}

fn success(path: &Path, size: u64, image: Option<Image>) -> FileReply {
    Ok(FileInfo { path: name::show(path), size, image })
}

fn refusal(verb: &str, path: &Path, error: &io::Error) -> FileReply {
    Err(file::explain(verb, path, error))
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};

    use gangway_protocol::channel::CHUNK_BYTES;

    use super::*;

    fn channels() -> (Channel, Channel) {
        let (near, far) = tokio::io::duplex(CHUNK_BYTES);
        (Channel::new(near), Channel::new(far))
    }

    #[tokio::test]
    async fn a_download_of_a_file_that_shrinks_has_no_end() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(3 * BLOCK_BYTES as u64).unwrap();
        let (path, (mut bridge, mut runner)) = (name::show(file.path()), channels());
        tokio::spawn(async move { download(&path, &mut runner).await });

        bridge.receiver.receive::<FileReply>().await.unwrap().unwrap();
        File::create(file.path()).unwrap();
        while let Ok(piece) = bridge.receiver.receive_bytes().await {
            assert!(piece.is_some());
        }
    }

    #[tokio::test]
    async fn only_a_picture_that_decodes_is_inspected_as_one() {
        let folder = tempfile::tempdir().unwrap();
        image::RgbImage::new(3, 2).save(folder.path().join("good.png")).unwrap();
        fs::write(folder.path().join("bad.png"), b"\x89PNG\r\n\x1a\nbroken").unwrap();
        fs::write(folder.path().join("text.png"), "words").unwrap();
        for (file, is_picture) in [("good.png", true), ("bad.png", false), ("text.png", false)] {
            let (mut bridge, mut runner) = channels();
            inspect(&name::show(folder.path().join(file)), &mut runner).await.unwrap();
            let info = bridge.receiver.receive::<FileReply>().await.unwrap().unwrap();
            assert_eq!(info.image.is_some(), is_picture, "{file}");
        }
    }
}
