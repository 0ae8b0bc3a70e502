//! scaleguard finds HorizontalPodAutoscalers that can never scale. The library exists for the
//! binary, its tests and its examples, and has no stable interface.
//!
//! Each module imports only from those listed after it.

pub mod cli;

pub mod serve;

pub mod audit;
pub mod check;
pub mod webhook;

pub mod tls;

pub mod cluster;
pub mod report;

pub mod policy;

pub mod rules;

pub mod model;
pub mod telemetry;
