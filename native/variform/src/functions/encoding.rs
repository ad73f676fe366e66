//! Hexadecimal, base64, JSON and JWT.

use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::{Engine, alphabet};

use super::format::in_base;
use crate::Term;
use crate::call::{Call, Outcome};

pub fn hexstr2bin<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let digits = call.bytes(0)?;
    let whole_bytes = [&b"0"[..digits.len() % 2], digits].concat();
    hex::decode(whole_bytes).map(Term::from).map_err(|_| call.wrong(0, "hexadecimal digits"))
}

pub fn int2hexstr<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    Ok(in_base(call.integer(0)?, 16).unwrap_or_default().to_uppercase().into())
}

pub fn base64_encode<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    Ok(chosen_base64(call).encode(call.bytes(0)?).into())
}

pub fn base64_decode<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let bytes = decode(&chosen_base64(call), call.bytes(0)?);
    bytes.map(Term::from).ok_or_else(|| call.wrong(0, "base64"))
}

fn decode(base64: &GeneralPurpose, text: &[u8]) -> Option<Vec<u8>> {
    let digits: Vec<_> = text.iter().copied().filter(|byte| !b" \t\r\n".contains(byte)).collect();
    base64.decode(digits).ok()
}

/// EMQX ignores the options that it does not know.
fn chosen_base64(call: &Call) -> GeneralPurpose {
    let has = |option: &str| call.args[1..].contains(&option.into());
    let alphabet = if has("urlsafe") { &alphabet::URL_SAFE } else { &alphabet::STANDARD };
    base64(alphabet, !has("no_padding"))
}

fn base64(alphabet: &alphabet::Alphabet, padded: bool) -> GeneralPurpose {
    let padding =
        if padded { DecodePaddingMode::RequireCanonical } else { DecodePaddingMode::Indifferent };
    let config = GeneralPurposeConfig::new()
        .with_encode_padding(padded)
        .with_decode_padding_mode(padding)
        .with_decode_allow_trailing_bits(true);
    GeneralPurpose::new(alphabet, config)
}

pub fn json_value<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    match &call.args[0] {
        Term::Bytes(json) => field(call, json),
        null if null.is_null() => Err(call.wrong(0, "JSON text")),
        _ => field(call, b""),
    }
}

/// The signature is not checked.
pub fn jwt_value<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let claims = match call.text(0)?.splitn(4, '.').collect::<Vec<_>>()[..] {
        [_, claims, _] => decode(&base64(&alphabet::URL_SAFE, false), claims.as_bytes()),
        _ => None,
    };
    field(call, &claims.ok_or_else(|| call.wrong(0, "a JWT"))?)
}

/// What `json` holds at the dotted path in the second argument.
fn field<'a>(call: &Call<'_, 'a>, json: &[u8]) -> Outcome<'a> {
    let path = match call.text(1)? {
        "" => return Err(call.wrong(1, "a dotted path")),
        path => path,
    };
    let document = emqx_agent_json::parse(json).unwrap_or_default();
    let found = path.split('.').try_fold(&document, |value, key| value.get(key));
    Ok(found.map_or(Term::UNDEFINED, |value| Term::from_json(value).into_owned()))
}
