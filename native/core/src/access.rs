//! Who is an operator, and what is left for a device.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::host::Standing;
use crate::settings::Operators;
use crate::tool::REPLY_PREFIX;
use crate::topic;

/// What the broker knows about a connected client.
#[derive(Clone, Copy, Debug)]
pub struct Client<'a> {
    pub id: &'a str,
    pub username: Option<&'a str>,
    pub is_superuser: bool,
    /// Whether an authenticator checked its credentials.
    pub is_authenticated: bool,
    /// The address of a plain TCP or TLS connection. `None` where the client could have chosen
    /// it: WebSocket headers, the PROXY protocol.
    pub tcp_address: Option<IpAddr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Publish,
    Subscribe,
}

pub const REMEDY: &str = "authenticate the client and name it in the setting operators.usernames or operators.client_ids";

pub fn standing(operators: &Operators, client: Client<'_>) -> Standing {
    let is_trusted = if client.is_authenticated {
        operators.client_ids.iter().any(|id| id == client.id)
            || operators.usernames.iter().any(|name| Some(name.as_str()) == client.username)
    } else {
        let address = client.tcp_address.map(|address| address.to_canonical());
        operators.trust_loopback
            && matches!(
                address,
                Some(IpAddr::V4(Ipv4Addr::LOCALHOST) | IpAddr::V6(Ipv6Addr::LOCALHOST))
            )
    };
    if is_trusted || client.is_superuser { Standing::Operator } else { Standing::Device }
}

pub fn permits(standing: Standing, action: Action, topic: &str) -> bool {
    standing == Standing::Operator
        || !topic::is_agents(topic)
        || (action == Action::Publish
            && topic.starts_with(REPLY_PREFIX)
            && topic.split('/').count() == 4)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn client(address: Option<&str>, is_authenticated: bool) -> Client<'static> {
        let tcp_address = address.map(|address| address.parse().unwrap());
        Client {
            id: "c1",
            username: Some("ops"),
            is_superuser: false,
            is_authenticated,
            tcp_address,
        }
    }

    #[test]
    fn only_the_exact_loopback_address_is_trusted() {
        let operators = Operators::default();
        for address in ["127.0.0.1", "::1", "::ffff:127.0.0.1"] {
            assert_eq!(standing(&operators, client(Some(address), false)), Standing::Operator);
        }
        for client in
            [client(Some("127.0.0.2"), false), client(None, false), client(Some("127.0.0.1"), true)]
        {
            assert_eq!(standing(&operators, client), Standing::Device);
        }
    }

    #[test]
    fn a_name_counts_only_when_it_was_proved() {
        let operators = Operators { usernames: vec!["ops".into()], ..Operators::default() };
        assert_eq!(standing(&operators, client(None, true)), Standing::Operator);
        assert_eq!(standing(&operators, client(None, false)), Standing::Device);
    }

    #[test]
    fn a_device_may_only_answer_a_request() {
        let may = |action, topic| permits(Standing::Device, action, topic);
        assert!(may(Action::Publish, "$evt/a") && may(Action::Publish, "$cap/tmp/response/abc"));
        assert!(
            !may(Action::Subscribe, "$cap/tmp/response/+") && !may(Action::Subscribe, "$pipe/#")
        );
        assert!(
            !may(Action::Publish, "$cap/tmp/response/request/1")
                && !may(Action::Publish, "$sess/in/s")
        );
    }
}
