//! The words that mark a name as that of a secret.
//!
//! How readily a word counts depends on what a mistake would hide: a tool's header is seldom worth
//! reading, while `key` in an event is as ordinary as `temperature`.

use Use::{Alone, Ending, Never};

/// Where a word also marks a field of an event or a result.
#[derive(Clone, Copy)]
enum Use {
    Never,
    /// As the whole name.
    Alone,
    /// At the end of the name, as in `wifi_password`.
    Ending,
}

const WORDS: &[(&str, Use)] = &[
    ("accesstoken", Ending),
    ("apikey", Ending),
    ("appid", Never),
    ("auth", Never),
    ("authorization", Alone),
    ("cookie", Alone),
    ("credential", Never),
    ("credentials", Never),
    ("jwt", Never),
    ("key", Never),
    ("pass", Never),
    ("passwd", Ending),
    ("password", Ending),
    ("privatekey", Ending),
    ("proxyauthorization", Alone),
    ("pwd", Never),
    ("refreshtoken", Ending),
    ("secret", Ending),
    ("setcookie", Alone),
    ("sig", Never),
    ("signature", Never),
    ("token", Never),
];

/// Whether a field of an event or a result is to be masked.
pub fn names_secret_data(name: &str) -> bool {
    WORDS.iter().any(|(word, used)| match used {
        Never => false,
        Alone => letters(name).eq(word.bytes()),
        Ending => ends_in(name, word),
    })
}

/// Whether a query parameter or a field of a definition is to be masked.
pub fn names_key(name: &str) -> bool {
    WORDS.iter().any(|(word, _)| ends_in(name, word))
}

/// Whether the value of a header or a query parameter is to be hidden where a server repeats it.
pub fn names_credential(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    WORDS.iter().any(|(word, _)| name.contains(word) || ends_in(&name, word))
}

fn ends_in(name: &str, word: &str) -> bool {
    letters(name).rev().take(word.len()).eq(word.bytes().rev())
}

/// So that `X-API-Key`, `x_api_key` and `xApiKey` are one name.
fn letters(name: &str) -> impl DoubleEndedIterator<Item = u8> {
    name.bytes().filter(u8::is_ascii_alphabetic).map(|letter| letter.to_ascii_lowercase())
}
