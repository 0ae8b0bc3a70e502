//! The serving certificate: from mounted files, or issued into a Secret that replicas share.

mod files;
mod identity;
mod issuer;
mod secret;

pub use files::Files;
pub use identity::Identity;
pub use secret::SharedSecret;
