//! The one API key, and the token that stands for it in a browser.

use std::env::{self, VarError};
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use axum::Json;
use axum::extract::{Query, Request, State};
use axum::http::header::{AUTHORIZATION, COOKIE, SET_COOKIE, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use ring::hmac;
use serde::Deserialize;
use serde_json::json;
use subtle::ConstantTimeEq;

use super::{Object, PLUGIN_API, Shared, gateway};
use crate::error::{ApiError, typed};

const VARIABLE: &str = "EMQX_API_CREDS";

pub struct ApiKey {
    /// `key:secret`
    credentials: String,
    /// Derived from the credentials, so it lasts as long as they do.
    token: String,
    file: Option<PathBuf>,
}

impl ApiKey {
    /// Takes the key from the environment, or else from the data folder, where it is made once.
    pub fn load(data: &Path) -> Result<Self> {
        let (text, file) = match env::var(VARIABLE) {
            Ok(text) if !text.trim().is_empty() => (text, None),
            Err(VarError::NotUnicode(_)) => bail!("{VARIABLE} is not text"),
            _ => {
                let file = data.join("api-key");
                let text = read_or_make(&file).with_context(|| format!("cannot use {file:?}"))?;
                (text, Some(file))
            }
        };
        let credentials = text.trim().to_owned();
        if credentials
            .split_once(':')
            .is_none_or(|(key, secret)| key.is_empty() || secret.is_empty())
        {
            let source = file.as_deref().unwrap_or(Path::new(VARIABLE));
            bail!("{} must have the form key:secret", source.display());
        }
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, credentials.as_bytes()), b"token");
        Ok(Self { credentials, token: BASE64_URL_SAFE_NO_PAD.encode(tag), file })
    }

    pub fn name(&self) -> &str {
        self.credentials.split(':').next().unwrap_or_default()
    }

    /// Where the key is kept, unless it came from the environment.
    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    pub fn login_path(&self) -> String {
        format!("/login?token={}", self.token)
    }

    fn check_credentials(&self, given: &[u8], code: &'static str) -> Result<(), ApiError> {
        check(given, &self.credentials, code, "Check the API key and its secret")
    }

    fn check_token(&self, given: &str) -> Result<(), ApiError> {
        check(given.as_bytes(), &self.token, "BAD_TOKEN", "The token is not valid: log in again")
    }

    fn check_request(&self, headers: &HeaderMap, takes_cookie: bool) -> Result<(), ApiError> {
        let header = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        let cookie = cookie(headers).filter(|_| takes_cookie);
        match (header.and_then(|text| text.split_once(' ')), cookie) {
            (Some((scheme, encoded)), _) if scheme.eq_ignore_ascii_case("basic") => {
                let given = BASE64_STANDARD.decode(encoded.trim()).unwrap_or_default();
                self.check_credentials(&given, "BAD_API_KEY_OR_SECRET")
            }
            (Some((scheme, token)), _) if scheme.eq_ignore_ascii_case("bearer") => {
                self.check_token(token.trim())
            }
            (_, Some(token)) => self.check_token(token),
            _ => Err(ApiError::new(
                StatusCode::UNAUTHORIZED,
                "AUTHORIZATION_HEADER_ERROR",
                "Give the API key as Basic authorization, or a Bearer token",
            )),
        }
    }
}

fn read_or_make(file: &Path) -> io::Result<String> {
    if !file.try_exists()? {
        let secret = BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>());
        let mut new = OpenOptions::new().write(true).create_new(true).mode(0o600).open(file)?;
        new.write_all(format!("admin:{secret}\n").as_bytes())?;
    }
    fs::read_to_string(file)
}

fn check(given: &[u8], wanted: &str, code: &'static str, hint: &str) -> Result<(), ApiError> {
    let is_same = bool::from(given.ct_eq(wanted.as_bytes()));
    is_same.then_some(()).ok_or_else(|| ApiError::new(StatusCode::UNAUTHORIZED, code, hint))
}

fn cookie(headers: &HeaderMap) -> Option<&str> {
    let lines = headers.get_all(COOKIE).into_iter().filter_map(|value| value.to_str().ok());
    lines.flat_map(|line| line.split(';')).find_map(|pair| pair.trim().strip_prefix("emqx_auth="))
}

/// As in EMQX, the cookie counts only on the gateway's paths.
pub async fn require(State(api): Shared, request: Request, next: Next) -> Response {
    match api.key.check_request(request.headers(), request.uri().path().starts_with(gateway::ROOT))
    {
        Ok(()) => next.run(request).await,
        Err(error) => ([(WWW_AUTHENTICATE, "Basic realm=\"emqx-agent\"")], error).into_response(),
    }
}

#[derive(Deserialize)]
pub struct Link {
    #[serde(default)]
    token: String,
}

pub async fn follow_link(State(api): Shared, link: Query<Link>) -> Result<Response, ApiError> {
    api.key.check_token(&link.token)?;
    let cookie =
        format!("emqx_auth={}; Path={}; HttpOnly; SameSite=Lax", link.token, gateway::ROOT);
    Ok(([(SET_COOKIE, cookie)], Redirect::to(&format!("{PLUGIN_API}/ui"))).into_response())
}

#[derive(Deserialize)]
struct Login {
    username: String,
    password: String,
}

/// EMQX's dashboard login, with the API key as the user.
pub async fn log_in(State(api): Shared, Object(body): Object) -> Result<Response, ApiError> {
    let Login { username, password } = typed(body)?;
    api.key
        .check_credentials(format!("{username}:{password}").as_bytes(), "BAD_USERNAME_OR_PWD")?;
    Ok(Json(json!({"token": api.key.token, "role": "administrator"})).into_response())
}
