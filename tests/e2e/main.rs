//! The built `mgmt` and `app` against real API servers. All tests share one sandbox.

mod harness;

mod adoption;
mod blocks;
mod causes;
mod clients;
mod clusters;
mod faults;
mod history;
mod objects;
mod recovery;
mod rollout;
