//! What the API server rejects in an HPA, and what keeps KEDA from making one of a ScaledObject.

mod hpa;
mod scaled_object;
mod schema;
mod triggers;
mod validator;

pub use hpa::{hpa_spec, is_hpa_field, unknown_hpa_version};
pub(super) use scaled_object::scaled_object;
pub use scaled_object::scaled_object_spec;
pub use validator::FieldError;
