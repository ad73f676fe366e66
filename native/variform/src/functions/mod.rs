//! The table of functions.

mod compare;
mod encoding;
mod format;
mod hashing;
mod lists;
mod regex;
mod search;
mod system;
mod text;
mod topics;

use std::cmp::Ordering;
use std::ops::RangeInclusive;

use crate::call::{Call, Outcome};
use crate::pattern::Pattern;
use crate::{Error, Term};

#[derive(Debug)]
pub(crate) struct Function {
    pub name: &'static str,
    arity: RangeInclusive<usize>,
    pub body: Body,
}

#[derive(Debug)]
pub(crate) enum Body {
    Plain(for<'a> fn(&Call<'_, 'a>) -> Outcome<'a>),
    /// The second argument is a regular expression.
    Matching(for<'a> fn(&Call<'_, 'a>, &Pattern) -> Outcome<'a>),
    Coalesce,
    Iif,
    IsEmpty,
}

impl Function {
    pub fn named(name: &str) -> Result<&'static Function, Error> {
        let short = name.strip_prefix("emqx_variform_bif.").unwrap_or(name).trim_end_matches('.');
        let function = FUNCTIONS.iter().find(|function| function.name == short);
        function.ok_or_else(|| Error::UnknownFunction(name.into()))
    }

    /// Whether it neither searches by a pattern nor can give much more than it is given.
    pub fn is_frugal(&self) -> bool {
        let multipliers =
            ["pad", "replace", "sprintf_s", "join_to_string", "bin2hexstr", "rand_str"];
        !matches!(self.body, Body::Matching(_)) && !multipliers.contains(&self.name)
    }

    pub fn check_arity(&self, given: usize) -> Result<(), Error> {
        if self.arity.contains(&given) {
            return Ok(());
        }
        let (least, most) = (self.arity.start(), self.arity.end());
        let expected = if least == most { least.to_string() } else { format!("{least} to {most}") };
        Err(Error::Arity { function: self.name, expected, given })
    }
}

const fn special(name: &'static str, arity: RangeInclusive<usize>, body: Body) -> Function {
    Function { name, arity, body }
}

const fn plain(
    name: &'static str,
    arity: RangeInclusive<usize>,
    run: for<'a> fn(&Call<'_, 'a>) -> Outcome<'a>,
) -> Function {
    special(name, arity, Body::Plain(run))
}

static FUNCTIONS: &[Function] = &[
    special("coalesce", 0..=usize::MAX, Body::Coalesce),
    special("iif", 3..=3, Body::Iif),
    special("is_empty", 1..=1, Body::IsEmpty),
    plain("is_empty_val", 1..=1, |call| Ok(Term::Bool(call.args[0].is_empty()))),
    plain("not", 1..=1, compare::not),
    // Strings
    plain("any_to_str", 1..=1, |call| Ok(call.args[0].to_text()?.into_owned().into())),
    plain("ascii", 1..=1, text::ascii),
    plain("concat", 1..=2, lists::concat),
    plain("find", 2..=3, search::find),
    plain("join_to_string", 1..=2, lists::join_to_string),
    plain("lower", 1..=1, text::lower),
    plain("ltrim", 1..=2, |call| text::trim(call, text::Side::Leading)),
    plain("pad", 2..=4, text::pad),
    plain("replace", 3..=4, search::replace),
    plain("reverse", 1..=1, text::reverse),
    plain("rm_prefix", 2..=2, search::rm_prefix),
    plain("rtrim", 1..=2, |call| text::trim(call, text::Side::Trailing)),
    plain("split", 2..=3, search::split),
    plain("sprintf_s", 2..=2, format::sprintf_s),
    plain("strlen", 1..=1, text::strlen),
    plain("substr", 2..=3, text::substr),
    plain("tokens", 2..=3, search::tokens),
    plain("trim", 1..=2, |call| text::trim(call, text::Side::Both)),
    plain("unescape", 1..=1, text::unescape),
    plain("upper", 1..=1, |call| Ok(call.text(0)?.to_uppercase().into())),
    // Regular expressions
    special("regex_extract", 2..=2, Body::Matching(regex::extract)),
    special("regex_match", 2..=2, Body::Matching(regex::matches)),
    special("regex_replace", 3..=3, Body::Matching(regex::replace)),
    // Lists
    plain("nth", 2..=2, lists::nth),
    plain("lists.append", 2..=2, lists::append),
    plain("lists.droplast", 1..=1, lists::droplast),
    plain("lists.last", 1..=1, lists::last),
    plain("lists.max", 1..=1, lists::max),
    plain("lists.member", 2..=2, |call| Ok(Term::Bool(call.list(1)?.contains(&call.args[0])))),
    plain("lists.min", 1..=1, lists::min),
    plain("lists.nth", 2..=2, lists::existing_nth),
    plain("lists.nthtail", 2..=2, lists::nthtail),
    plain("lists.reverse", 1..=1, |call| call.collect(call.list(0)?.iter().rev().cloned())),
    plain("lists.sort", 1..=1, |call| lists::sorted(call).map(Term::List)),
    plain("lists.sublist", 2..=3, lists::sublist),
    plain("lists.usort", 1..=1, lists::usort),
    // Topics
    plain("topic_join", 1..=2, topics::join),
    plain("topic_match", 2..=2, topics::matches),
    plain("topic_split", 1..=1, topics::split),
    // Encoding
    plain("base64_decode", 1..=3, encoding::base64_decode),
    plain("base64_encode", 1..=3, encoding::base64_encode),
    plain("bin2hexstr", 1..=1, |call| Ok(hex::encode_upper(call.bytes(0)?).into())),
    plain("hexstr2bin", 1..=1, encoding::hexstr2bin),
    plain("int2hexstr", 1..=1, encoding::int2hexstr),
    plain("json_value", 2..=2, encoding::json_value),
    plain("jwt_value", 2..=2, encoding::jwt_value),
    // Hashing
    plain("hash", 2..=2, hashing::hash),
    plain("hash_to_range", 3..=3, hashing::hash_to_range),
    plain("map_to_range", 3..=3, hashing::map_to_range),
    // Comparison
    plain("num_comp", 2..=2, |call| compare::numbers(call).map(compare::name)),
    plain("num_eq", 2..=2, |call| compare::numbers(call).map(Ordering::is_eq).map(Term::Bool)),
    plain("num_gt", 2..=2, |call| compare::numbers(call).map(Ordering::is_gt).map(Term::Bool)),
    plain("num_gte", 2..=2, |call| compare::numbers(call).map(Ordering::is_ge).map(Term::Bool)),
    plain("num_lt", 2..=2, |call| compare::numbers(call).map(Ordering::is_lt).map(Term::Bool)),
    plain("num_lte", 2..=2, |call| compare::numbers(call).map(Ordering::is_le).map(Term::Bool)),
    plain("num_neq", 2..=2, |call| compare::numbers(call).map(Ordering::is_ne).map(Term::Bool)),
    plain("str_comp", 2..=2, |call| compare::strings(call).map(compare::name)),
    plain("str_eq", 2..=2, |call| compare::strings(call).map(Ordering::is_eq).map(Term::Bool)),
    plain("str_gt", 2..=2, |call| compare::strings(call).map(Ordering::is_gt).map(Term::Bool)),
    plain("str_gte", 2..=2, |call| compare::strings(call).map(Ordering::is_ge).map(Term::Bool)),
    plain("str_lt", 2..=2, |call| compare::strings(call).map(Ordering::is_lt).map(Term::Bool)),
    plain("str_lte", 2..=2, |call| compare::strings(call).map(Ordering::is_le).map(Term::Bool)),
    plain("str_neq", 2..=2, |call| compare::strings(call).map(Ordering::is_ne).map(Term::Bool)),
    // Impure
    plain("getenv", 1..=1, system::getenv),
    plain("rand_int", 1..=1, system::rand_int),
    plain("rand_str", 1..=1, system::rand_str),
    plain("timestamp_ms", 0..=0, |_| Ok(Term::Int(system::unix_ms()))),
    plain("timestamp_s", 0..=0, |_| Ok(Term::Int(system::unix_ms() / 1000))),
];
