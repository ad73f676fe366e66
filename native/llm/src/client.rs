use crate::{Dialect, Failure, Provider, Reply, Request};

pub struct Client {}

impl Client {
    /// `http` must not follow redirects.
    pub fn new(_http: reqwest::Client) -> Self {
        Self {}
    }

    /// Makes one attempt. `on_text` gets each piece of the answer's text as it arrives.
    pub async fn complete(
        &self,
        _provider: &Provider,
        _dialect: &Dialect,
        _request: &Request<'_>,
        _on_text: &mut (dyn FnMut(&str) + Send),
    ) -> Result<Reply, Failure> {
        unimplemented!()
    }
}
