//! The built `mgmt` and `app` against real API servers. Most tests share one sandbox.

mod harness;

mod adoption;
mod blind_spots;
mod blocks;
mod causes;
mod clients;
mod clusters;
mod commands;
mod deployed;
mod faults;
mod going_back;
mod helm;
mod history;
mod last_defence;
mod leaders;
mod monitoring;
mod objects;
mod outside;
mod placement;
mod process;
mod recovery;
mod rollout;
mod strategies;
mod tutorial;
mod upgrade;
