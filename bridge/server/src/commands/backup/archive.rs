//! The backup file: a tar archive of a manifest and gzipped members, each of which so has a checksum of its own.
//!
//! The manifest comes first, which tells a backup from any other file, and the store last, which tells a whole one
//! from one that was cut short. No name in it is ever used as a path.

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use bytes::Bytes;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use futures::{Stream, TryStreamExt};
use gangway_core::agent::AgentId;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::data_folder::KeyFile;

/// Raised by any change that an older Gangway would misread.
const FORMAT: u32 = 1;

const MANIFEST: &str = "gangway-backup.json";

const MAX_MANIFEST_BYTES: u64 = 64_000;

const PIECE_BYTES: u64 = 256 * 1024;

const TAR_BLOCK_BYTES: u64 = 512;

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    format: u32,
    /// The version that wrote it.
    gangway: String,
    pub created_at: Timestamp,
    /// Whether the secret key was the operator's own, and so was left out.
    pub needs_secret_key: bool,
}

#[derive(Clone, PartialEq)]
pub enum Name {
    Key(KeyFile),
    Home(AgentId),
    Store,
}

/// Where a member's gzipped bytes are. Reading it gives those.
#[derive(Clone)]
pub struct Member {
    file: Arc<File>,
    range: Range<u64>,
}

/// A backup in the making, under a temporary name that only its owner can read.
pub struct Writer {
    temporary: NamedTempFile,
    builder: tar::Builder<File>,
    created_at: Timestamp,
}

/// A backup of which every member has been read through and found whole.
pub struct Checked {
    pub manifest: Manifest,
    pub members: Vec<(Name, Member)>,
}

impl Writer {
    pub fn new(folder: &Path, needs_secret_key: bool) -> io::Result<Self> {
        let temporary = NamedTempFile::new_in(folder)?;
        let (gangway, created_at) = (env!("CARGO_PKG_VERSION").to_owned(), Timestamp::now());
        let manifest =
            serde_json::to_vec(&Manifest { format: FORMAT, gangway, created_at, needs_secret_key })?;
        let mut builder = tar::Builder::new(temporary.reopen()?);
        let mut header = header(created_at);
        header.set_size(manifest.len() as u64);
        builder.append_data(&mut header, MANIFEST, manifest.as_slice())?;
        Ok(Self { temporary, builder, created_at })
    }

    /// Adds a member and reads it back. After a failure nothing of it is left, so it can be tried again.
    pub async fn add<E: Into<anyhow::Error>>(
        &mut self,
        name: &Name,
        content: impl Stream<Item = Result<Bytes, E>>,
    ) -> anyhow::Result<()> {
        let start = self.builder.get_mut().stream_position()?;
        let added = self.append(name, content.map_err(Into::into), start).await;
        if added.is_err() {
            self.builder.get_mut().set_len(start)?;
            self.builder.get_mut().seek(SeekFrom::Start(start))?;
        }
        added
    }

    /// Puts the backup in its place, and returns its size.
    pub fn finish(self, path: &Path) -> io::Result<u64> {
        self.builder.into_inner()?.sync_all()?;
        let size = self.temporary.persist(path)?.metadata()?.len();
        File::open(path.with_file_name("."))?.sync_all().map(|()| size)
    }

    async fn append(
        &mut self,
        name: &Name,
        content: impl Stream<Item = anyhow::Result<Bytes>>,
        start: u64,
    ) -> anyhow::Result<()> {
        let (mut header, mut content) = (header(self.created_at), pin!(content));
        let entry = self.builder.append_writer(&mut header, name.to_string())?;
        let mut packed = GzEncoder::new(entry, Compression::fast());
        while let Some(piece) = content.try_next().await? {
            packed.write_all(&piece)?;
            tokio::task::yield_now().await;
        }
        packed.finish()?.finish()?;
        let start = start + TAR_BLOCK_BYTES;
        let member =
            Member { file: Arc::new(self.temporary.reopen()?), range: start..start + header.size()? };
        member.check(name).await.context("the copy is not whole, as when a file shrinks while it is read")
    }
}

impl Checked {
    pub async fn open(path: &Path) -> anyhow::Result<Self> {
        let file = Arc::new(File::open(path)?);
        let mut archive = tar::Archive::new(&*file);
        let mut entries = archive.entries_with_seek()?.raw(true);
        let first =
            entries.next().and_then(Result::ok).filter(|entry| *entry.path_bytes() == *MANIFEST.as_bytes());
        let manifest = read_manifest(first.context("it is not a file that `gangway backup` made")?)?;

        let mut members: Vec<(Name, Member)> = Vec::new();
        for entry in entries {
            let entry = entry.context("it is damaged or was cut short")?;
            let written = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            let name =
                Name::parse(&written).with_context(|| format!("{written:?} has no place in a backup"))?;
            let start = entry.raw_file_position();
            members.push((
                name,
                Member { file: file.clone(), range: start..start.saturating_add(entry.size()) },
            ));
        }
        ensure!(matches!(members.last(), Some((Name::Store, _))), "it was cut short: copy it again");
        for (name, member) in &members {
            member.check(name).await.with_context(|| format!("it is damaged or was cut short, in {name}"))?;
        }
        Ok(Self { manifest, members })
    }
}

impl Member {
    pub fn content(&self) -> impl Read + Send + use<> {
        GzDecoder::new(self.clone())
    }

    async fn check(&self, name: &Name) -> anyhow::Result<()> {
        let Name::Home(_) = name else { return Ok(copy(self.content(), io::sink()).await.map(drop)?) };
        let mut home = tar::Archive::new(self.content());
        for entry in home.entries()? {
            copy(entry?, io::sink()).await?;
        }
        // Of the two empty blocks that end an archive, the entries stop at the first.
        ensure!(copy(home.into_inner(), io::sink()).await? >= TAR_BLOCK_BYTES, "it has no end");
        Ok(())
    }
}

impl Read for Member {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = (self.range.end - self.range.start).min(buffer.len() as u64) as usize;
        let count = self.file.read_at(&mut buffer[..wanted], self.range.start)?;
        self.range.start += count as u64;
        Ok(count)
    }
}

impl Name {
    fn parse(written: &str) -> Option<Self> {
        let home = written.split('/').nth(1).and_then(|agent| agent.parse().ok()).map(Self::Home);
        let known = KeyFile::ALL.map(Self::Key).into_iter().chain([Self::Store]);
        known.chain(home).find(|name| name.to_string() == written)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key(key) => write!(formatter, "{}.gz", key.name()),
            // With the id as a folder, the longest one still fits a plain tar header.
            Self::Home(agent) => write!(formatter, "homes/{agent}/root.tar.gz"),
            Self::Store => formatter.write_str("gangway.db.gz"),
        }
    }
}

pub fn pieces(mut source: impl Read) -> impl Stream<Item = io::Result<Bytes>> {
    futures::stream::iter(std::iter::from_fn(move || {
        let mut piece = Vec::new();
        let count = source.by_ref().take(PIECE_BYTES).read_to_end(&mut piece);
        count.map(|count| (count > 0).then(|| piece.into())).transpose()
    }))
}

/// Like [`io::copy`], but Ctrl-C gets a turn between pieces.
pub async fn copy(mut source: impl Read, mut target: impl Write) -> io::Result<u64> {
    let mut total = 0;
    loop {
        let count = io::copy(&mut source.by_ref().take(PIECE_BYTES), &mut target)?;
        total += count;
        tokio::task::yield_now().await;
        if count < PIECE_BYTES {
            return Ok(total);
        }
    }
}

fn header(time: Timestamp) -> tar::Header {
    let mut header = tar::Header::new_ustar();
    header.set_mode(0o600);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(time.as_second().unsigned_abs());
    header
}

fn read_manifest(entry: impl Read) -> anyhow::Result<Manifest> {
    const DAMAGED: &str = "it is damaged or was cut short, in its manifest";
    // Only these two fields are the same in every format.
    let fields: serde_json::Value =
        serde_json::from_reader(entry.take(MAX_MANIFEST_BYTES)).context(DAMAGED)?;
    if fields["format"].as_u64() > Some(FORMAT.into()) {
        bail!("it was made by a newer Gangway, version {}: upgrade this one", fields["gangway"]);
    }
    serde_json::from_value(fields).context(DAMAGED)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn home() -> Vec<u8> {
        let mut header = header(Timestamp::UNIX_EPOCH);
        header.set_size(2_048);
        let mut home = tar::Builder::new(Vec::new());
        home.append_data(&mut header, "root/zeros", [0; 2_048].as_slice()).unwrap();
        home.into_inner().unwrap()
    }

    #[tokio::test]
    async fn a_home_that_ends_early_is_taken_back_and_a_backup_cut_anywhere_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let (path, name) = (folder.path().join("backup"), Name::Home("a".repeat(128).parse().unwrap()));
        let mut writer = Writer::new(folder.path(), false).unwrap();
        for end in [0, 512, 2_048, 2_560] {
            assert!(writer.add(&name, pieces(&home()[..end])).await.is_err(), "{end}");
        }
        writer.add(&name, pieces(home().as_slice())).await.unwrap();
        writer.add(&Name::Store, pieces(b"store".as_slice())).await.unwrap();
        writer.finish(&path).unwrap();

        let members = Checked::open(&path).await.unwrap().members;
        assert!(members.iter().map(|(name, _)| name).eq([&name, &Name::Store]));
        let file = File::options().write(true).open(&path).unwrap();
        for length in (0..members[1].1.range.end).rev() {
            file.set_len(length).unwrap();
            assert!(Checked::open(&path).await.is_err(), "{length}");
        }
    }

    #[test]
    fn only_a_backups_own_names_are_known() {
        for written in
            ["../admin.key.gz", "/gangway.db.gz", "homes/../root.tar.gz", "homes/a/../../x", "lock.gz"]
        {
            assert!(Name::parse(written).is_none(), "{written}");
        }
    }
}
