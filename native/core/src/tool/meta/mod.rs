//! The `agent__…` tools, with which a model reads and changes definitions. They go through the
//! same [`Draft`] as REST, within the limits of [`guard`].

mod guard;
mod parameters;
pub mod pipelines;
pub mod queries;
pub mod steps;
pub mod tools;

use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use self::guard::Guard;
use super::{Call, Output, Reach, Tool};
use crate::catalog::{Draft, Refusal};
use crate::data::Schema;
use crate::definition::describe::schema_of;
use crate::definition::{self, Config, Document, Invalid};
use crate::engine::Engine;
use crate::fault::{Code, Fault};
use crate::host::Standing;

/// Whether a type's name, or a tool's reference, is that of a meta-tool.
pub fn is_meta(name: &str) -> bool {
    name.starts_with("agent__")
}

/// The arguments of a meta-tool. Its doc comment is what models and the reference page say of it.
pub trait Operation: DeserializeOwned + JsonSchema + Send + Sync + 'static {
    const TYPE: &'static str;

    /// The schema that a model is shown. Calls are not held to it: the catalog's own checks accept
    /// every spelling, and say better what is wrong.
    fn parameters() -> Value {
        schema_of::<Self>()
    }
}

pub trait Edit: Operation {
    /// May be called again, on a newer draft.
    fn apply(&self, draft: &mut Draft, guard: Guard) -> Result<Value, Refusal>;
}

#[async_trait]
pub trait Query: Operation {
    async fn answer(self, engine: &Engine) -> Result<Value, Refusal>;
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, bound = "")]
#[schemars(bound = "E: Edit", description = description::<E>())]
pub struct Editing<E> {
    /// Lets it activate a pipeline, and change an active one or a tool that is in use.
    #[serde(default)]
    allow_live_changes: bool,
    #[serde(skip)]
    operation: PhantomData<E>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, bound = "")]
#[schemars(bound = "Q: Query", description = description::<Q>())]
pub struct Querying<Q> {
    /// Has no effect, since the tool only reads.
    allow_live_changes: Option<bool>,
    #[serde(skip)]
    operation: PhantomData<Q>,
}

impl<E: Edit> Config<Box<dyn Tool>> for Editing<E> {
    const TYPE: &'static str = E::TYPE;

    fn build(&mut self) -> Result<Box<dyn Tool>, Invalid> {
        let guard = Guard { allow_live_changes: self.allow_live_changes };
        MetaTool::build(Editor::<E>(guard, PhantomData))
    }
}

impl<Q: Query> Config<Box<dyn Tool>> for Querying<Q> {
    const TYPE: &'static str = Q::TYPE;

    fn build(&mut self) -> Result<Box<dyn Tool>, Invalid> {
        MetaTool::build(Reader::<Q>(PhantomData))
    }
}

#[async_trait]
trait Performer: Send + Sync + 'static {
    type Arguments: Operation;
    const REACH: Reach;

    async fn perform(&self, call: &Call<'_>, arguments: Self::Arguments) -> Result<Value, Refusal>;
}

struct Editor<E>(Guard, PhantomData<E>);
struct Reader<Q>(PhantomData<Q>);

#[async_trait]
impl<E: Edit> Performer for Editor<E> {
    type Arguments = E;
    const REACH: Reach = Reach::Acts;

    async fn perform(&self, call: &Call<'_>, edit: E) -> Result<Value, Refusal> {
        let author = format!("{} in run {}", E::TYPE, call.caller.iid);
        call.engine.definitions.edit(&author, |draft| edit.apply(draft, self.0)).await
    }
}

#[async_trait]
impl<Q: Query> Performer for Reader<Q> {
    type Arguments = Q;
    const REACH: Reach = Reach::Reads;

    async fn perform(&self, call: &Call<'_>, query: Q) -> Result<Value, Refusal> {
        query.answer(call.engine).await
    }
}

struct MetaTool<P> {
    performer: P,
    arguments: Arc<Schema>,
}

impl<P: Performer> MetaTool<P> {
    fn build(performer: P) -> Result<Box<dyn Tool>, Invalid> {
        let arguments = Arc::new(Schema::compile(&json!({"type": "object"}))?);
        Ok(Box::new(Self { performer, arguments }))
    }
}

#[async_trait]
impl<P: Performer> Tool for MetaTool<P> {
    fn arguments(&self) -> &Arc<Schema> {
        &self.arguments
    }

    async fn parameters(&self, _engine: &Engine) -> Box<RawValue> {
        parameters::for_model(P::Arguments::parameters())
    }

    fn scope(&self) -> String {
        description::<P::Arguments>()
    }

    fn reach(&self) -> Reach {
        P::REACH
    }

    async fn call(&self, call: &Call<'_>, args: Value) -> Result<Output, Fault> {
        if call.caller.provenance.standing != Standing::Operator {
            return Err(Code::Forbidden
                .because("a meta-tool works only for an operator, and a device began this run"));
        }
        let arguments = definition::object(args).and_then(definition::parse);
        let result = self.performer.perform(call, arguments.map_err(Refusal::from)?).await?;
        Ok(result.into())
    }
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        // 1.0.0 says `tool not found` here, and `Tool not found` over REST.
        let lower_case = |reason: String| {
            let (first, rest) = reason.split_at(reason.ceil_char_boundary(1));
            first.to_lowercase() + rest
        };
        match refusal {
            Refusal::Invalid(invalid) => Code::InvalidArguments.because(invalid.to_string()),
            Refusal::Forbidden(reason) => Code::Forbidden.because(reason),
            Refusal::NotFound(reason) => Code::NotFound.because(lower_case(reason)),
            Refusal::Conflict(reason) => Code::Conflict.because(lower_case(reason)),
            Refusal::Failed(fault) => fault,
        }
    }
}

fn description<O: Operation>() -> String {
    schema_of::<O>()["description"].as_str().unwrap_or_default().to_owned()
}

/// A shallow merge that leaves the `fixed` fields as they are.
fn merge(mut document: Document, changes: &Document, fixed: &[&str]) -> Document {
    let changes = changes.iter().filter(|(field, _)| !fixed.contains(&field.as_str()));
    document.extend(changes.map(|(field, value)| (field.clone(), value.clone())));
    document
}

/// An object, which some models write as JSON text.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(try_from = "definition::Fields")]
#[schemars(with = "Document")]
struct Object(Document);

impl TryFrom<definition::Fields> for Object {
    type Error = Invalid;

    fn try_from(fields: definition::Fields) -> Result<Self, Invalid> {
        definition::unwrap_record(fields.0).map(Self)
    }
}
