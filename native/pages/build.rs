//! Bundles `ui/` with npm, in a copy under `OUT_DIR`, and writes the table of the resulting files.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const SOURCES: [&str; 5] =
    ["package.json", "package-lock.json", "tsconfig.json", "build.js", "src"];

fn main() -> io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let work = out.join("ui");
    if work.exists() {
        fs::remove_dir_all(&work)?;
    }
    fs::create_dir(&work)?;
    for name in SOURCES {
        let source = Path::new("../../ui").join(name);
        println!("cargo::rerun-if-changed={}", source.display());
        copy(&source, &work.join(name))?;
    }
    npm(&work, &["ci", "--omit=dev", "--ignore-scripts", "--prefer-offline", "--no-audit"]);
    npm(&work, &["run", "build"]);

    let mut rows = Vec::new();
    for file in fs::read_dir(work.join("dist"))? {
        let file = file?;
        rows.push(format!("({:?}, include_bytes!({:?}))", file.file_name(), file.path()));
    }
    rows.sort();
    fs::write(out.join("files.rs"), format!("&[{}]", rows.join(", ")))
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    if !from.is_dir() {
        return fs::copy(from, to).map(drop);
    }
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let name = entry?.file_name();
        copy(&from.join(&name), &to.join(&name))?;
    }
    Ok(())
}

fn npm(folder: &Path, arguments: &[&str]) {
    let status = Command::new("npm").args(arguments).current_dir(folder).status();
    let status = status.expect("the pages need Node.js 18 or later, with npm");
    assert!(status.success(), "`npm {}` failed", arguments.join(" "));
}
