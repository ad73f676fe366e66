//! The client against a scripted server on the loopback interface.
#![cfg(test)]

mod anthropic;
mod chat;
mod conversation;
mod deviations;
mod errors;
mod responses;
mod support;
