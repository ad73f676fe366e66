//! Renders expressions for `emqx_agent_variform_SUITE`, one a line.
//!
//! A line of input is `{"expression": "…", "bindings": {…}}`. The answer is `ok` and the value in
//! hexadecimal, or `error` and the cause.

use std::error::Error;

use emqx_agent_variform::{Bindings, Expression, Term};
use serde_json::Value;

struct Json<'a>(&'a Value);

impl Bindings for Json<'_> {
    fn get(&self, path: &[String]) -> Option<Term<'_>> {
        path.iter().try_fold(self.0, |value, key| value.get(key)).map(Term::from_json)
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    for line in std::io::stdin().lines() {
        let request = emqx_agent_json::parse(line?.as_bytes())?;
        let source = request["expression"].as_str().ok_or("`expression` must be a string")?;
        let bindings = Json(&request["bindings"]);
        match Expression::compile(source).and_then(|expression| expression.render(&bindings)) {
            Ok(value) => println!("ok {}", hex::encode(value)),
            Err(error) => println!("error {:?}", error.to_string()),
        }
    }
    Ok(())
}
