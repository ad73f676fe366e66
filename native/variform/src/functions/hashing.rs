//! Digests, and spreading values over a range.

use sha2::digest::{Digest, ExtendableOutput};

use crate::call::{Call, Outcome};
use crate::{Error, Term};

type Algorithm = fn(&[u8]) -> Vec<u8>;

const ALGORITHMS: &[(&str, Algorithm)] = &[
    ("md4", digest::<md4::Md4>),
    ("md5", digest::<md5::Md5>),
    ("sha", digest::<sha1::Sha1>),
    ("sha1", digest::<sha1::Sha1>),
    ("sha224", digest::<sha2::Sha224>),
    ("sha256", digest::<sha2::Sha256>),
    ("sha384", digest::<sha2::Sha384>),
    ("sha512", digest::<sha2::Sha512>),
    ("sha3_224", digest::<sha3::Sha3_224>),
    ("sha3_256", digest::<sha3::Sha3_256>),
    ("sha3_384", digest::<sha3::Sha3_384>),
    ("sha3_512", digest::<sha3::Sha3_512>),
    ("shake128", shake::<sha3::Shake128, 16>),
    ("shake256", shake::<sha3::Shake256, 32>),
    ("blake2b", digest::<blake2::Blake2b512>),
    ("blake2s", digest::<blake2::Blake2s256>),
];

fn digest<D: Digest>(data: &[u8]) -> Vec<u8> {
    D::digest(data).to_vec()
}

fn shake<D: ExtendableOutput + Default, const BYTES: usize>(data: &[u8]) -> Vec<u8> {
    let mut output = vec![0; BYTES];
    D::digest_xof(data, &mut output);
    output
}

pub fn hash<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    Ok(hex::encode(call.choice(0, ALGORITHMS)?(call.bytes(1)?)).into())
}

pub fn hash_to_range<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let (least, size) = range(call)?;
    Ok(Term::Int(least + remainder(sha2::Sha256::digest(subject(call)?), 256, size)))
}

/// A string counts as one big-endian number. A negative number lands below the range, as in EMQX.
pub fn map_to_range<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let (least, size) = range(call)?;
    let offset = match &call.args[0] {
        Term::Int(integer) => integer % size,
        Term::BigInt(text) => {
            let digits = text.bytes().filter(u8::is_ascii_digit).map(|digit| digit - b'0');
            remainder(digits, 10, size) * if text.starts_with('-') { -1 } else { 1 }
        }
        _ => remainder(subject(call)?.iter().copied(), 256, size),
    };
    Ok(Term::Int(least + offset))
}

fn subject<'c>(call: &'c Call) -> Result<&'c [u8], Error> {
    match call.bytes(0)? {
        [] => Err(call.wrong(0, "at least one byte")),
        bytes => Ok(bytes),
    }
}

/// The least value and the number of values, both small enough for [`remainder`] not to overflow.
fn range(call: &Call) -> Result<(i128, i128), Error> {
    let bound = |index| match call.integer(index)? {
        bound if bound.unsigned_abs() <= 1 << 100 => Ok(bound),
        _ => Err(call.wrong(index, "within 100 bits")),
    };
    let (least, most) = (bound(1)?, bound(2)?);
    if least > most {
        return Err(call.wrong(2, "no less than argument 2"));
    }
    Ok((least, most - least + 1))
}

fn remainder(digits: impl IntoIterator<Item = u8>, base: i128, divisor: i128) -> i128 {
    digits.into_iter().fold(0, |rest, digit| (rest * base + i128::from(digit)) % divisor)
}
