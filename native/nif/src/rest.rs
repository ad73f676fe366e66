//! Requests from EMQX's plugin API gateway.

use std::panic::AssertUnwindSafe;

use emqx_agent_core::Agent;
use emqx_agent_core::rest::{Body, Request, Response, User};
use futures_util::FutureExt;
use rustler::{Atom, Binary, Env, NifMap, NifTaggedEnum, Term};
use serde_json::json;

use crate::instance::Handle;
use crate::json;
use crate::term::{Bin, Maybe, Owned, Text, atoms, bytes, pairs};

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

async fn respond(agent: &Agent, fields: Owned) -> Response {
    match fields.read(|fields| fields.decode().ok().map(RequestTerm::into_request)) {
        Some(Ok(request)) => agent.rest(request).await,
        Some(Err(cause)) => failure(400, "BAD_REQUEST", &format!("body: {cause}")),
        None => failure(400, "BAD_REQUEST", "the request could not be read"),
    }
}

/// Sends the caller `{Tag, Status, Headers, Body}`. The gateway does not limit a body's size.
#[rustler::nif(schedule = "DirtyCpu")]
fn request(env: Env, instance: Handle, tag: Owned, fields: Owned) -> Atom {
    let Some(agent) = instance.running() else {
        return atoms::error();
    };
    let caller = env.pid();
    instance.tasks.spawn(async move {
        let Response { status, headers, body } = AssertUnwindSafe(respond(&agent, fields))
            .catch_unwind()
            .await
            .unwrap_or_else(|_| failure(500, "INTERNAL_ERROR", "the request caused a panic"));
        let _ = tag.read(|tag| tag.get_env().send(&caller, (tag, status, headers, Bin(&body))));
    });
    atoms::ok()
}
