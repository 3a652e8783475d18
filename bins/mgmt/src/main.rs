//! `mgmt`: flags and wiring for the program that runs in the management cluster.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use slipway_runtime::flags::{Connection, normalize};
use slipway_runtime::process::{exit_code, run_logged};

/// Slipway: rolls a Helm chart out to a fleet of Kubernetes clusters in steps, and back.
#[derive(Parser)]
#[command(name = "mgmt", version, args_override_self = true)]
struct Program {
    #[command(flatten)]
    connection: Connection,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the controllers (the default)
    Run(Box<slipway_management::Flags>),
    /// Print the CustomResourceDefinitions of the management cluster
    Crds,
    #[command(flatten)]
    ForPeople(Box<slipway_cli::Command>),
}

/// Under another name it is only for people, and never starts the controllers unasked.
fn command_line(arguments: Vec<OsString>) -> (clap::Command, Vec<OsString>) {
    let arguments = slipway_cli::habits::accept(&Program::command(), arguments);
    let linked_as = arguments.first().and_then(|path| Path::new(path).file_stem()?.to_str());
    match ["kubectl-slipway", "shipperctl"].into_iter().find(|name| Some(*name) == linked_as) {
        Some(name) => (Program::command().name(name).mut_subcommand("run", |run| run.hide(true)), arguments),
        None => (Program::command(), normalize(&Program::command(), arguments)),
    }
}

// One thread keeps up, and then memory does not grow with the node's cores.
// The index of turns relies on there being one thread.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let (program, arguments) = command_line(std::env::args_os().collect());
    let Program { connection, command } =
        Program::from_arg_matches(&program.clone().get_matches_from(arguments))
            .unwrap_or_else(|error| error.exit());
    exit_code(match command {
        Command::Run(flags) => {
            return run_logged(flags.common.clone(), slipway_management::run(&connection, *flags)).await;
        }
        Command::Crds => slipway_runtime::crds::print(&slipway_api::crds::management()),
        Command::ForPeople(command) => match command.run(&connection, program).await {
            Ok(code) => return code,
            Err(error) => Err(error),
        },
    })
}
