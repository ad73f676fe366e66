//! The part of the topic tree to which a tool is confined.

use crate::definition::Invalid;
use crate::fault::{Code, Fault, excerpt};
use crate::topic;

pub struct TopicPrefix(String);

impl TopicPrefix {
    pub fn new(prefix: String) -> Result<Self, Invalid> {
        if !prefix.is_empty() {
            check(&prefix).map_err(|problem| Invalid::field("topic_prefix", problem))?;
        }
        Ok(Self(prefix))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Appends `topic`, unless it already starts with the prefix, as models often have it.
    pub fn apply(&self, topic: &str) -> Result<String, Fault> {
        let full = [&self.0, topic.strip_prefix(&self.0).unwrap_or(topic)].concat();
        match check(&full) {
            Ok(()) => Ok(full),
            Err(problem) => Err(Code::InvalidArguments
                .because(format!("topic: `{}` {problem}", excerpt(&full, 200)))),
        }
    }
}

fn check(full: &str) -> Result<(), &'static str> {
    topic::check_name(full)?;
    let mut target = full;
    while let Some(delayed) = target.strip_prefix("$delayed/") {
        target = delayed.split_once('/').map_or("", |(_seconds, target)| target);
    }
    if topic::is_agents(target) || topic::root(target) == "$SYS" {
        return Err("is under $cap, $sess, $pipe or $SYS, where no tool may publish");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn apply(prefix: &str, topic: &str) -> Result<String, Fault> {
        TopicPrefix::new(prefix.into()).unwrap().apply(topic)
    }

    #[test]
    fn the_prefix_is_added_once() {
        for topic in ["line-1/alerts", "factory/line-1/alerts"] {
            assert_eq!(apply("factory/", topic).unwrap(), "factory/line-1/alerts");
        }
        assert_eq!(apply("alerts", "").unwrap(), "alerts");
    }

    #[test]
    fn no_prefix_leads_to_the_agents_own_topics() {
        for (prefix, topic) in
            [("", "$cap/a"), ("$se", "ss/in/s"), ("$delayed/", "1/$pipe/a"), ("a/", "#"), ("", "")]
        {
            assert!(apply(prefix, topic).is_err(), "{prefix}{topic}");
        }
        assert!(TopicPrefix::new("$cap/".into()).is_err());
    }
}
