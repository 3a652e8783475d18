//! The built `mgmt` and `app` against real API servers. Most tests share one sandbox.

mod harness;

// Tests start in the order of their names, and this one takes longest.
mod across_clusters;
mod adoption;
mod blind_spots;
mod blocks;
mod causes;
mod checks;
mod clients;
mod clusters;
mod commands;
mod dashboard;
mod deployed;
mod doctor;
mod faults;
mod going_back;
mod helm;
mod history;
mod last_defence;
mod leaders;
mod monitoring;
mod objects;
mod outside;
mod pipeline;
mod process;
mod recovery;
mod rollout;
mod shards;
mod strategies;
mod team_dashboard;
mod tunnel;
mod tutorial;
mod upgrade;
