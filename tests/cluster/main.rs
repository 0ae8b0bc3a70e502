//! Tests against a real control plane. They are one binary so that they can share one.

#[path = "../harness/mod.rs"]
mod harness;

mod advice;
mod audit;
mod bad_input;
mod certificates;
mod chart;
mod check;
mod harness_itself;
mod install;
mod match_conditions;
mod outages;
mod telemetry;
