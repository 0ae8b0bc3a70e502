//! Traffic to keep up while something happens to scaleguard.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use super::namespace::Namespace;
use super::objects::{Json, container, deployment};

/// Repeats `step` on another thread for as long as `meanwhile` runs. A panic in either fails the test.
pub fn repeat_during<T>(mut step: impl FnMut() + Send, meanwhile: impl FnOnce() -> T) -> T {
    std::thread::scope(|scope| {
        let (_running, finished) = mpsc::channel::<()>();
        scope.spawn(move || {
            step();
            while finished.recv_timeout(Duration::from_millis(50)) == Err(RecvTimeoutError::Timeout)
            {
                step();
            }
        });
        meanwhile()
    })
}

/// Applies new images of a Deployment throughout `meanwhile`. Each apply calls both hooks, and must succeed.
pub fn under_steady_applies<T>(namespace: &Namespace, meanwhile: impl FnOnce() -> T) -> T {
    let mut version = 0;
    let apply = move || {
        version += 1;
        let app = container("app", "cpu=100m").with("/image", format!("example.com/app:{version}"));
        // Paused, so that the controller does not spend the machine on rollouts.
        namespace
            .server_apply(
                &deployment("steady", [app]).with("/spec/paused", true),
                "fieldManager=steady",
            )
            .quiet();
    };
    repeat_during(apply, meanwhile)
}
