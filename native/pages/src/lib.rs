//! The bundled pages: `NAME.html`, `NAME.js` and `NAME.css` for each folder of `ui/src/pages`.

static FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/files.rs"));

pub struct File {
    pub content_type: &'static str,
    pub bytes: &'static [u8],
}

pub fn file(name: &str) -> Option<File> {
    let &(_, bytes) = FILES.iter().find(|(known, _)| *known == name)?;
    let content_type = match name.rsplit_once('.')?.1 {
        "html" => "text/html; charset=utf-8",
        "js" => "text/javascript; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        _ => "application/octet-stream",
    };
    Some(File { content_type, bytes })
}
