//! Alarms, in the shape of EMQX's `GET /alarms`.

use std::collections::VecDeque;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::NODE;

/// EMQX's `alarm.size_limit`.
const MAX_CLEARED: usize = 1000;

#[derive(Default)]
pub struct Alarms(Mutex<Lists>);

#[derive(Default)]
struct Lists {
    active: Vec<Alarm>,
    cleared: VecDeque<Alarm>,
}

struct Alarm {
    name: &'static str,
    message: String,
    raised_at: Timestamp,
    cleared_at: Option<Timestamp>,
}

impl Alarms {
    /// Raises the alarm with this message, or with `None` clears it.
    pub fn set(&self, name: &'static str, message: Option<String>) {
        let Lists { active, cleared } = &mut *self.0.lock();
        match (active.iter().position(|alarm| alarm.name == name), message) {
            (None, None) => {}
            (Some(index), Some(message)) => active[index].message = message,
            (None, Some(message)) => {
                log::warn!("alarm_is_activated name={name} message={message:?}");
                active.push(Alarm { name, message, raised_at: Timestamp::now(), cleared_at: None });
            }
            (Some(index), None) => {
                log::warn!("alarm_is_deactivated name={name}");
                cleared.truncate(MAX_CLEARED - 1);
                let cleared_at = Some(Timestamp::now());
                cleared.push_front(Alarm { cleared_at, ..active.remove(index) });
            }
        }
    }

    pub fn list(&self, activated: bool) -> Vec<Value> {
        let lists = self.0.lock();
        match activated {
            true => lists.active.iter().map(Alarm::to_json).collect(),
            false => lists.cleared.iter().map(Alarm::to_json).collect(),
        }
    }
}

impl Alarm {
    fn to_json(&self) -> Value {
        let end = self.cleared_at.unwrap_or_else(Timestamp::now);
        let mut alarm = json!({
            "node": NODE,
            "name": self.name,
            "message": self.message,
            "details": {},
            "duration": end.as_millisecond() - self.raised_at.as_millisecond(),
            "activate_at": format!("{:.3}", self.raised_at),
        });
        if self.cleared_at.is_some() {
            alarm["deactivate_at"] = format!("{end:.3}").into();
        }
        alarm
    }
}
