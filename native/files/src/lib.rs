//! The files that a configuration names, read as EMQX reads them. These calls block.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

const MAX_FILE_BYTES: u64 = 4 << 20;

/// The text itself, or the content of the file that it refers to, less white space at its end.
pub fn secret(field: &str, text: &str) -> Result<Vec<u8>, String> {
    match text.strip_prefix("file://") {
        Some(path) => Ok(read(field, path)?.trim_ascii_end().to_vec()),
        None => Ok(text.into()),
    }
}

pub fn read(field: &str, path: &str) -> Result<Vec<u8>, String> {
    let mut content = Vec::new();
    File::open(expand(path).unwrap_or_else(|| path.into()))
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut content))
        .map_err(|error| format!("cannot read the file of `{field}`, {path}: {error}"))?;
    if content.len() as u64 > MAX_FILE_BYTES {
        return Err(format!("the file of `{field}`, {path}, is over {} MiB", MAX_FILE_BYTES >> 20));
    }
    Ok(content)
}

/// A path may start with an environment variable, as in `${EMQX_ETC_DIR}/certs/ca.pem`.
fn expand(path: &str) -> Option<PathBuf> {
    let path = path.strip_prefix('$')?;
    let (name, rest) = path.split_once('/').unwrap_or((path, ""));
    let start =
        std::env::var_os(name.trim_matches(['{', '}'])).filter(|value| !value.is_empty())?;
    Some(Path::new(&start).join(rest.trim_start_matches('/')).components().collect())
}
