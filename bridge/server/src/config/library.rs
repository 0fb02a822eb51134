//! The operator's skills, profiles and manifests, in folders beside the configuration.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use bytes::Bytes;
use gangway_core::shelf::Library;
use gangway_protocol::text;

use super::saved_text;

pub const SKILL_FILE: &str = "SKILL.md";
/// Of one skill's folder, which is held in memory and copied into a sandbox at each run.
const MAX_FILES: usize = 200;
const MAX_FOLDER_BYTES: u64 = 10_000_000;
/// Which also ends a cycle of links.
const MAX_DEPTH: usize = 10;

pub fn load(beside: &Path, library: &mut Library) -> anyhow::Result<()> {
    for path in entries(&beside.join("skills"))? {
        add_skill(library, &path).with_context(|| format!("cannot load the skill {}", path.display()))?;
    }
    for path in entries(&beside.join("profiles"))?.iter().filter(|path| is_markdown(path)) {
        let added = saved_text::read(path).map_err(anyhow::Error::from);
        let added = added.and_then(|content| Ok(library.add_profile(&stem(path), &content)?));
        added.with_context(|| format!("cannot load the profile {}", path.display()))?;
    }
    Ok(())
}

/// The name and the text of each.
pub fn read_manifests(folder: &Path) -> anyhow::Result<Vec<(String, String)>> {
    let is_manifest = |path: &&PathBuf| path.extension().is_some_and(|end| end.eq_ignore_ascii_case("toml"));
    let read = |path: &PathBuf| {
        let text = saved_text::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok((stem(path), text))
    };
    entries(folder)?.iter().filter(is_manifest).map(read).collect()
}

/// A skill's folder as its text, and its other files by their paths within it.
pub fn read_skill_folder(folder: &Path) -> anyhow::Result<(String, Vec<(String, Bytes)>)> {
    let is_main = |path: &PathBuf| path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(SKILL_FILE));
    let main =
        entries(folder)?.into_iter().find(is_main).with_context(|| format!("it has no {SKILL_FILE}"))?;
    let (mut files, mut bytes, mut open) = (Vec::new(), 0, vec![(folder.to_owned(), 0)]);
    while let Some((path, depth)) = open.pop() {
        let about = fs::metadata(&path).with_context(|| format!("cannot read {}", path.display()))?;
        if about.is_dir() {
            ensure!(depth <= MAX_DEPTH, "its folders are more than {MAX_DEPTH} deep");
            open.extend(entries(&path)?.into_iter().map(|inner| (inner, depth + 1)));
        } else if about.is_file() && path != main {
            bytes += about.len();
            let most = text::size(MAX_FOLDER_BYTES);
            ensure!(
                files.len() < MAX_FILES && bytes <= MAX_FOLDER_BYTES,
                "it has over {MAX_FILES} files or {most}"
            );
            files.push((path.strip_prefix(folder)?.to_string_lossy().into_owned(), fs::read(&path)?.into()));
        }
    }
    Ok((saved_text::read(&main)?, files))
}

fn add_skill(library: &mut Library, path: &Path) -> anyhow::Result<()> {
    if path.is_dir() {
        let (content, files) = read_skill_folder(path)?;
        library.add_skill(&path.file_name().unwrap_or_default().to_string_lossy(), &content, files)?;
    } else if is_markdown(path) {
        library.add_skill(&stem(path), &saved_text::read(path)?, Vec::new())?;
    }
    Ok(())
}

/// In order, without the hidden ones. A folder that is not there has none.
fn entries(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let listed = match fs::read_dir(folder) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(Vec::new());
        }
        listed => listed.and_then(Iterator::collect::<Result<Vec<_>, _>>),
    };
    let listed = listed.with_context(|| format!("cannot read {}", folder.display()))?;
    let shown = listed.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut paths: Vec<_> = shown.map(fs::DirEntry::path).collect();
    paths.sort();
    Ok(paths)
}

fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|end| end.eq_ignore_ascii_case("md"))
        && !stem(path).eq_ignore_ascii_case("readme")
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}
