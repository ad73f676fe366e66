//! Messages between EMQX's terms and the core's types.

use std::net::{IpAddr, SocketAddr};

use emqx_agent_core::host::{Message, Origin, Properties, Provenance, Publication, Standing};
use rustler::types::map::MapIterator;
use rustler::{Atom, Binary, Encoder, Env, Error, NifResult, Term};

use crate::term::{Bin, Text, atoms, binary, bytes, field, pairs};

/// Reads the result of `emqx_message:to_map/1`. Other plugins publish too, so a header of an
/// unexpected type counts as absent.
pub fn decode(map: Term, provenance: Provenance) -> NifResult<Message> {
    let flags = map.map_get(atoms::flags())?;
    let headers = map.map_get(atoms::headers())?;
    let id = field::<Binary>(map, atoms::id()).and_then(|id| id.as_slice().try_into().ok());
    Ok(Message {
        topic: text(map, atoms::topic()).ok_or(Error::BadArg)?,
        payload: bytes(map.map_get(atoms::payload())?.decode_as_binary()?),
        qos: map.map_get(atoms::qos())?.decode()?,
        retain: field(flags, atoms::retain()).unwrap_or_default(),
        dup: field(flags, atoms::dup()).unwrap_or_default(),
        timestamp: field(map, atoms::timestamp()).unwrap_or_default(),
        id: id.unwrap_or_default(),
        client_id: text(map, atoms::from()).unwrap_or_default(),
        username: text(headers, atoms::username()),
        origin: origin(headers),
        properties: field(headers, atoms::properties()).map(properties).unwrap_or_default(),
        provenance,
    })
}

fn text(map: Term, key: Atom) -> Option<String> {
    field::<Text>(map, key).map(String::from)
}

fn origin(headers: Term) -> Origin {
    let attribute = |(name, value): (Term, Term)| {
        Some((name.decode::<Text>().ok()?.into(), value.decode::<Text>().ok()?.into()))
    };
    Origin {
        peer: field(headers, atoms::peername())
            .and_then(|(ip, port)| Some(SocketAddr::new(address(ip)?, port))),
        protocol: text(headers, atoms::protocol()),
        protocol_version: field(headers, atoms::proto_ver()),
        client_attrs: field::<MapIterator>(headers, atoms::client_attrs())
            .map(|attributes| attributes.filter_map(attribute).collect())
            .unwrap_or_default(),
    }
}

/// Reads an `inet:ip_address()`.
pub fn address(term: Term) -> Option<IpAddr> {
    if let Ok(octets) = term.decode::<(u8, u8, u8, u8)>() {
        return Some(<[u8; 4]>::from(octets).into());
    }
    let groups = rustler::types::tuple::get_tuple(term).ok()?;
    let groups: Vec<u16> = groups.iter().map(|group| group.decode().ok()).collect::<Option<_>>()?;
    Some(<[u16; 8]>::try_from(groups).ok()?.into())
}

fn properties(map: Term) -> Properties {
    Properties {
        response_topic: text(map, atoms::response_topic()),
        correlation_data: field(map, atoms::correlation_data()).map(bytes),
        content_type: text(map, atoms::content_type()),
        user: field(map, atoms::user_property()).map(pairs).unwrap_or_default(),
    }
}

/// `{Topic, Payload, QoS, Properties, report | {Standing, Link}}`
pub fn encode<'a>(env: Env<'a>, publication: &Publication) -> Term<'a> {
    let Publication { topic, payload, qos, properties, provenance, lane: _ } = publication;
    let provenance = match provenance {
        Some(Provenance { standing, link }) => {
            (standing_atom(*standing), u64::from(*link)).encode(env)
        }
        None => atoms::report().encode(env),
    };
    (topic, binary(env, payload), qos, encode_properties(env, properties), provenance).encode(env)
}

fn encode_properties<'a>(env: Env<'a>, properties: &Properties) -> Term<'a> {
    let Properties { response_topic, correlation_data, content_type, user } = properties;
    [
        (atoms::response_topic(), response_topic.as_ref().map(|topic| topic.encode(env))),
        (atoms::correlation_data(), correlation_data.as_ref().map(|data| Bin(data).encode(env))),
        (atoms::content_type(), content_type.as_ref().map(|name| name.encode(env))),
        (atoms::user_property(), (!user.is_empty()).then(|| user.encode(env))),
    ]
    .into_iter()
    .fold(Term::map_new(env), |map, (key, value)| {
        value.and_then(|value| map.map_put(key, value).ok()).unwrap_or(map)
    })
}

pub fn standing_atom(standing: Standing) -> Atom {
    match standing {
        Standing::Device => atoms::device(),
        Standing::Operator => atoms::operator(),
    }
}
