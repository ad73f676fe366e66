//! The origin and the path prefix to which a tool is confined.

use std::fmt;

use percent_encoding::percent_decode;
use reqwest::Url;

use crate::definition::Invalid;
use crate::definition::secret::{self, MASK};
use crate::fault::{Code, Fault, excerpt};

/// How often the proxies and servers on the way might decode a path.
const MAX_DECODINGS: usize = 4;

/// It shows as a URL without credentials or query, and with a mask for each key in its path. A
/// caller's path may hold that mask in the key's place.
pub struct UrlPrefix {
    /// Without credentials or fragment.
    url: Url,
    /// Of the configured path, as they are sent, each with whether it is a key.
    segments: Vec<(String, bool)>,
    shown_path: String,
}

impl UrlPrefix {
    /// Also returns the URL as it was configured.
    pub fn new(configured: &str) -> Result<(Self, Url), Invalid> {
        let invalid = |problem: &str| {
            Invalid::field("url", format!("must be an http:// or https:// URL{problem}"))
        };
        let whole = Url::parse(configured).map_err(|error| invalid(&format!(": {error}")))?;
        if !matches!(whole.scheme(), "http" | "https") {
            return Err(invalid(""));
        }
        let mut url = whole.clone();
        // These fail only without a host, which both schemes require.
        let _ = (url.set_username(""), url.set_password(None));
        url.set_fragment(None);
        let segments = secret::segments(&url).filter(|(segment, _)| !segment.is_empty());
        let segments = segments.map(|(segment, is_key)| (segment.into(), is_key)).collect();
        let shown = secret::segments(&url).map(|(text, is_key)| if is_key { MASK } else { text });
        let shown_path = shown.flat_map(|segment| ["/", segment]).collect();
        Ok((Self { url, segments, shown_path }, whole))
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    pub fn shown_path(&self) -> &str {
        &self.shown_path
    }

    /// A URL within the prefix, with the prefix's keys masked.
    pub fn conceal(&self, url: &Url) -> String {
        let keys = self.segments.iter().filter(|(_, is_key)| *is_key);
        keys.fold(url.to_string(), |text, (key, _)| text.replace(key, MASK))
    }

    /// The configured URL with this complete path in place of its own.
    pub fn with_path(&self, path: &str) -> Result<Url, Fault> {
        let mut url = self.url.clone();
        if !path.is_empty() && path != url.path() && path != self.shown_path {
            let confined = self.confine(path).map_err(|problem| {
                let path = excerpt(path, 200);
                Code::InvalidArguments
                    .because(format!("path_outside_configured_prefix: `{path}` {problem}"))
            })?;
            url.set_path(&confined);
        }
        Ok(url)
    }

    /// `other` with a plain path and no credentials or fragment, if it lies within the prefix.
    pub fn admit(&self, other: &Url) -> Result<Url, Fault> {
        let refusal = |what: &str, problem: String| {
            Code::InvalidArguments.because(format!("url_outside_configured_{what}: {problem}"))
        };
        if other.origin() != self.url.origin() || other.scheme() != self.url.scheme() {
            return Err(refusal("origin", format!("the URL must start with {self}")));
        }
        let confined = self.confine(other.path());
        let mut url = self.url.clone();
        url.set_path(
            &confined.map_err(|problem| refusal("prefix", format!("the path {problem}")))?,
        );
        url.set_query(other.query());
        Ok(url)
    }

    /// The path to send: without `.` and `..`, and with nothing that a server could read as them.
    fn confine(&self, path: &str) -> Result<String, String> {
        let mut segments = Vec::new();
        for segment in path.split('/') {
            match &*decode(segment.as_bytes()) {
                b"" | b"." => {}
                b".." => drop(segments.pop()),
                _ => segments.push(segment),
            }
        }
        let rest = segments.split_off(self.segments.len().min(segments.len()));
        let is_ours = |(given, (ours, is_key)): (&&str, &(String, bool))| {
            let given = decode(given.as_bytes());
            given == decode(ours.as_bytes()) || (*is_key && given == MASK.as_bytes())
        };
        if segments.len() < self.segments.len() || !segments.iter().zip(&self.segments).all(is_ours)
        {
            return Err(format!("is not {} or a path under it", self.shown_path));
        }
        if !rest.iter().all(|segment| is_plain(segment)) {
            return Err("has a bad % escape, a control character, or a hidden /, \\ or ..".into());
        }
        let whole = self.segments.iter().map(|(segment, _)| segment.as_str()).chain(rest);
        Ok(whole
            .chain(path.ends_with('/').then_some(""))
            .flat_map(|segment| ["/", segment])
            .collect())
    }
}

impl fmt::Display for UrlPrefix {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}{}", self.url.origin().ascii_serialization(), self.shown_path)
    }
}

fn decode(segment: &[u8]) -> Vec<u8> {
    percent_decode(segment).collect()
}

/// Whether a segment stays one step down, however often it is decoded.
fn is_plain(segment: &str) -> bool {
    let is_escape = |rest: &str| {
        rest.as_bytes().get(..2).is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit))
    };
    let decoded = (0..MAX_DECODINGS).fold(segment.as_bytes().to_vec(), |bytes, _| decode(&bytes));
    // Some servers cut a segment at `;`, and some trim it, before they look for `..`.
    let name = decoded.split(|byte| *byte == b';').next().unwrap_or_default();
    segment.split('%').skip(1).all(is_escape)
        && decode(&decoded) == decoded
        && name.trim_ascii() != b".."
        && !decoded.iter().any(|byte| byte.is_ascii_control() || b"/\\".contains(byte))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn prefix(path: &str) -> UrlPrefix {
        UrlPrefix::new(&format!("https://ann:pass@example.com{path}")).unwrap().0
    }

    #[test]
    fn a_path_under_the_prefix_is_sent_in_plain_form() {
        for (given, sent) in [
            ("", "/api"),
            ("api/a b/", "/api/a%20b/"),
            ("/api/sub/%2E./weather", "/api/weather"),
            ("/%61pi/a%2Bb?c#d", "/api/a%2Bb%3Fc%23d"),
            ("/api/100%25", "/api/100%25"),
        ] {
            let url = prefix("/api?key=k").with_path(given).unwrap();
            assert_eq!(url.as_str(), format!("https://example.com{sent}?key=k"));
        }
        assert_eq!(prefix("/a%2Fb/").with_path("/a%2fb/c").unwrap().path(), "/a%2Fb/c");
        assert_eq!(prefix("").with_path("/a/..").unwrap().path(), "/");
    }

    #[test]
    fn a_key_in_the_path_is_shown_as_a_mask_that_stands_for_it() {
        let prefix = prefix("/v1/Zq7made0up4Key9Wx2Lm");
        assert_eq!(prefix.to_string(), "https://example.com/v1/******");
        let url = prefix.with_path("/v1/******/send").unwrap();
        assert_eq!(url.path(), "/v1/Zq7made0up4Key9Wx2Lm/send");
        assert_eq!(prefix.conceal(&url), "https://example.com/v1/******/send");
        assert!(!prefix.with_path("/******/******").unwrap_err().reason.contains("Zq7"));
    }

    #[test]
    fn no_spelling_leaves_the_prefix() {
        let outside =
            ["/", "/api-internal", "/api/../x", "/api/%2e%2e", "/api/%252e%252e/x", "/api/..;/x"];
        let unfit = ["/api/a%2Fb", "/api/..\\x", "/api/.\t./x", "/api/%zz", "/api/%2525252525"];
        for path in outside.into_iter().chain(unfit) {
            assert!(prefix("/api").with_path(path).is_err(), "{path}");
        }
    }

    #[test]
    fn another_url_must_have_the_same_origin() {
        let admit = |url| prefix("/api").admit(&Url::parse(url).unwrap()).map(String::from).ok();
        assert_eq!(
            admit("https://bob@EXAMPLE.com:443/api/a?b#c").unwrap(),
            "https://example.com/api/a?b"
        );
        for url in [
            "http://example.com/api",
            "https://example.com:8443/api",
            "https://example.com@example.org/api",
        ] {
            assert_eq!(admit(url), None);
        }
    }

    proptest! {
        #![proptest_config(crate::data::seeded())]

        #[test]
        fn an_accepted_path_stays_inside_when_it_is_decoded_again(
            path in r"/api/(/|\.|\.\.|%2[eEfF5]|%5c|2e|\\|;|\?|a|é|api){0,10}",
        ) {
            let Ok(mut url) = prefix("/api").with_path(&path) else { return Ok(()) };
            for _ in 0..=MAX_DECODINGS {
                prop_assert!(url.path() == "/api" || url.path().starts_with("/api/"), "{url}");
                let decoded = decode(url.path().as_bytes());
                url.set_path(&String::from_utf8_lossy(&decoded));
            }
        }
    }
}
