//! What the host's authentication leaves to us.

use super::Request;
use crate::catalog::Refusal;

pub fn check(request: &Request) -> Result<(), Refusal> {
    let objection = if request.user.namespace.is_some() {
        "the agent is set up for the whole broker, so users of a namespace cannot use it"
    } else if request.method == "GET" {
        return Ok(());
    } else if !request.user.is_administrator {
        "only an administrator can make changes"
    } else if is_from_another_site(request) {
        "a page of another site cannot make changes"
    } else {
        return Ok(());
    };
    Err(Refusal::Forbidden(objection.into()))
}

/// The gateway accepts a login cookie, which a browser sends from any site, and does not tell us
/// whether it was used. Programs send none of these headers.
fn is_from_another_site(request: &Request) -> bool {
    let header = |name: &str| {
        request.headers.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    };
    match (header("sec-fetch-site"), header("origin").or(header("referer"))) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => {
            let authority = origin.split('/').nth(2);
            authority.is_none()
                || (authority != header("host") && authority != header("x-forwarded-host"))
        }
        (None, None) => false,
    }
}
