//! Definitions that come in types, as tools and steps do: some fields are common, and `type`
//! chooses the struct that reads the rest.

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::describe::{schema_of, variant_schema};
use super::{Document, Invalid, parse, to_document};

/// The fields of one type. Its doc comments are what users and models read.
pub trait Config<Built>: DeserializeOwned + Serialize + JsonSchema {
    const TYPE: &'static str;

    /// Checks and compiles, without any I/O. It may fill in defaults, which are then stored.
    fn build(&mut self) -> Result<Built, Invalid>;
}

/// One entry in a list of types.
pub struct Variant<Built> {
    pub name: &'static str,
    schema: fn() -> Value,
    build: fn(Document) -> Result<(Document, Built), Invalid>,
}

impl<Built> Variant<Built> {
    pub const fn of<C: Config<Built>>() -> Self {
        Self {
            name: C::TYPE,
            schema: schema_of::<C>,
            build: |fields| {
                let mut config: C = parse(fields)?;
                let built = config.build()?;
                Ok((to_document(&config), built))
            },
        }
    }
}

/// The JSON Schema of each type, by name.
pub fn variant_schemas<Common: JsonSchema, Built>(variants: &[Variant<Built>]) -> Document {
    let common = schema_of::<Common>();
    let named = |Variant { name, schema, .. }: &Variant<Built>| {
        ((*name).to_owned(), variant_schema(name, &common, schema()))
    };
    variants.iter().map(named).collect()
}

/// The type that a user means, whatever its case and the space around it.
pub fn type_name(given: &str) -> String {
    given.trim().to_ascii_lowercase()
}

pub struct Parsed<Common, Built> {
    pub type_name: &'static str,
    pub common: Common,
    pub built: Built,
    /// With its defaults filled in.
    pub document: Document,
}

pub fn parse_variant<Common: DeserializeOwned + Serialize, Built>(
    mut fields: Document,
    common_fields: &[&str],
    variants: &[Variant<Built>],
) -> Result<Parsed<Common, Built>, Invalid> {
    let given = fields.shift_remove("type").unwrap_or_default();
    let name = type_name(given.as_str().unwrap_or_default());
    let Some(variant) = variants.iter().find(|variant| name == variant.name) else {
        let known = variants.iter().map(|variant| variant.name).collect::<Vec<_>>().join(", ");
        let problem =
            if given.is_null() { "is missing".to_owned() } else { format!("unknown type {given}") };
        return Err(Invalid::field("type", format!("{problem}; use one of {known}")));
    };
    let common: Common =
        parse(common_fields.iter().filter_map(|name| fields.shift_remove_entry(*name)).collect())?;
    let (own, built) = (variant.build)(fields)?;

    let mut document = Document::from_iter([("type".to_owned(), Value::from(variant.name))]);
    document.extend(to_document(&common));
    document.extend(own);
    Ok(Parsed { type_name: variant.name, common, built, document })
}
