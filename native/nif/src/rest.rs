//! Requests from EMQX's plugin API gateway.

use std::panic::AssertUnwindSafe;

use emqx_agent_core::rest::{Body, Request, Response, User};
use futures_util::FutureExt;
use rustler::{Atom, Binary, Encoder, Env, NifMap, NifResult, NifTaggedEnum, OwnedEnv, Term};
use serde_json::json;

use crate::instance::Handle;
use crate::json;
use crate::term::{Bin, Maybe, Text, atoms, bytes, pairs};

#[derive(NifMap)]
#[rustler(decode)]
struct RequestTerm<'a> {
    method: Text<'a>,
    path: Vec<Text<'a>>,
    query: Vec<(Text<'a>, Text<'a>)>,
    headers: Vec<(Text<'a>, Text<'a>)>,
    body: BodyTerm<'a>,
    user: Text<'a>,
    is_administrator: bool,
    namespace: Maybe<Text<'a>>,
}

#[derive(NifTaggedEnum)]
#[rustler(decode)]
enum BodyTerm<'a> {
    Bytes(Binary<'a>),
    Json(Term<'a>),
}

impl RequestTerm<'_> {
    fn into_request(self) -> Result<Request, String> {
        Ok(Request {
            method: self.method.0.to_uppercase(),
            path: self.path.into_iter().map(String::from).collect(),
            query: pairs(self.query),
            headers: pairs(self.headers),
            body: match self.body {
                BodyTerm::Bytes(body) => Body::Bytes(bytes(body)),
                BodyTerm::Json(body) => Body::Json(json::from_term(body)?),
            },
            user: User {
                name: self.user.into(),
                is_administrator: self.is_administrator,
                namespace: self.namespace.0.map(String::from),
            },
        })
    }
}

fn failure(status: u16, code: &str, message: &str) -> Response {
    let body = json!({"code": code, "message": message}).to_string().into();
    Response { status, headers: vec![("content-type", "application/json".to_owned())], body }
}

/// Sends the caller `{Tag, Status, Headers, Body}`. The gateway does not limit a body's size.
#[rustler::nif(schedule = "DirtyCpu")]
fn request(env: Env, instance: Handle, tag: Term, fields: RequestTerm) -> NifResult<Atom> {
    let Some(running) = instance.running() else {
        return Ok(atoms::error());
    };
    let request = fields.into_request();
    let (caller, mut owned) = (env.pid(), OwnedEnv::new());
    let tag = owned.save(tag);
    instance.tasks.spawn(async move {
        let response = match request {
            Ok(request) => AssertUnwindSafe(running.rest(request))
                .catch_unwind()
                .await
                .unwrap_or_else(|_| failure(500, "INTERNAL_ERROR", "the request caused a panic")),
            Err(cause) => failure(400, "BAD_REQUEST", &format!("body: {cause}")),
        };
        let Response { status, headers, body } = response;
        let _ = owned.send_and_clear(&caller, |env| {
            (tag.load(env), status, headers, Bin(&body)).encode(env)
        });
    });
    Ok(atoms::ok())
}
