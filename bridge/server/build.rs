//! Lists the console's files for `src/api/console.rs` to embed, so that a new file needs no wiring.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

const FOLDER: &str = "console";

const SERVED_EXTENSIONS: [&str; 4] = ["css", "html", "js", "svg"];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed={FOLDER}");
    let mut files = Vec::new();
    collect(Path::new(FOLDER), &mut files)?;
    files.sort();
    let rows = files.iter().map(|file| {
        format!(r#"({file:?}, include_bytes!(concat!(env!("CARGO_MANIFEST_DIR"), "/", {file:?}))),"#)
    });
    let list = format!("&[{}]", rows.collect::<String>());
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("console_files.rs"), list)?)
}

fn collect(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            collect(&path, files)?;
        } else if SERVED_EXTENSIONS.iter().any(|served| path.extension().is_some_and(|own| own == *served)) {
            files.push(path);
        }
    }
    Ok(())
}
