//! Links the runner statically, so that it runs in any image however it was built, `cargo install` included.
//!
//! A package cannot ask for `+crt-static`. So the linker is given scripts in place of the C library's shared objects,
//! each of which leads to the archive of the same name.

use std::path::PathBuf;
use std::{env, fs, io};

/// Those that Rust's standard library asks for, beside `gcc_s`.
const LIBRARIES: [&str; 6] = ["c", "dl", "m", "pthread", "rt", "util"];

const COMPILER_RUNTIME: &str = "-l:libgcc_eh.a -l:libgcc.a";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let is_glibc = env::var("TARGET").is_ok_and(|target| target.contains("linux-gnu"));
    let is_static =
        env::var("CARGO_CFG_TARGET_FEATURE").is_ok_and(|features| features.contains("crt-static"));
    if !is_glibc || is_static {
        return Ok(());
    }
    let folder = PathBuf::from(env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?);
    for name in LIBRARIES {
        fs::write(folder.join(format!("lib{name}.so")), format!("GROUP(-l:lib{name}.a {COMPILER_RUNTIME})"))?;
    }
    fs::write(folder.join("libgcc_s.so"), format!("GROUP({COMPILER_RUNTIME})"))?;
    println!("cargo::rustc-link-arg-bins=-L{}", folder.display());
    println!("cargo::rustc-link-arg-bins=-static-pie");
    Ok(())
}
