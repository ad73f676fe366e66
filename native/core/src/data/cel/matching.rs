//! `matches`. CEL's own compiles its pattern at each call, and counts nothing.

use std::sync::{Arc, LazyLock};

use cel::{Context, DeclarationError, ExecutionError};
use quick_cache::sync::Cache;
use regex::Regex;

use super::convert::{OVERDRAWN, spend};

/// For a pattern that is written in the expression.
pub const LITERAL: &str = "@matches";
/// For any other, which pays for being compiled whether or not it has to be.
pub const COMPUTED: &str = "@compiles";

const COMPILING_BYTES: usize = 32 << 10;

static PATTERNS: LazyLock<Cache<String, Arc<Regex>>> = LazyLock::new(|| Cache::new(64));

pub fn declare(context: &mut Context) -> Result<(), DeclarationError> {
    context.add_function(LITERAL, |text: Arc<String>, source: Arc<String>| {
        matches(&text, &source, 0)
    })?;
    context.add_function(COMPUTED, |text: Arc<String>, source: Arc<String>| {
        matches(&text, &source, COMPILING_BYTES)
    })
}

fn matches(text: &str, source: &str, fee: usize) -> Result<bool, ExecutionError> {
    spend(text.len() + fee).ok_or(OVERDRAWN)?;
    let pattern = PATTERNS.get_or_insert_with(source, || Regex::new(source).map(Arc::new));
    Ok(pattern.map_err(|error| ExecutionError::function_error("matches", error))?.is_match(text))
}
