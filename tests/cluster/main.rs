//! Tests against a real control plane. They are one binary so that they can share one.

#[path = "../harness/mod.rs"]
mod harness;

mod chart;
mod harness_itself;
