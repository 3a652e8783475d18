//! The commands and the dashboard for people. They are part of `mgmt`, and know nothing of its controllers.

mod backup;
mod blocks;
pub mod clusters;
mod dashboard;
mod doctor;
mod files;
pub mod habits;
mod hub;
mod init;
mod legacy;
mod log;
pub mod manual;
mod mistakes;
mod preview;
mod status;
mod steer;
mod terminal;
mod wait;

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;
use slipway_runtime::flags::Connection;

pub use self::files::read_values;

#[derive(Subcommand)]
pub enum Command {
    /// Show all Applications, or one with its clusters and why it waits
    Status(status::Flags),
    /// List an Application's Releases
    History(status::HistoryFlags),
    /// Show who or what did what to an Application, and when
    Log(status::HistoryFlags),
    /// Approve a Release's next gated step, as the person that the API server knows you to be
    Approve(steer::ApproveFlags),
    /// Go to the next step, or to another
    Promote(steer::PromoteFlags),
    /// Return each cluster to its incumbent, and leave the Application as it is
    Abort(steer::AbortFlags),
    /// Try an aborted Release again from step 0, or a failed step or catch-up once more
    Retry(hub::Target),
    /// Let this Release go on without a cluster, which catches up later
    Skip(steer::SkipFlags),
    /// Put an earlier Release's template back, and roll it out
    Rollback(steer::RollbackFlags),
    /// Roll the same template out again, with its Secrets and Cluster values as they are now
    Restart(hub::Target),
    /// Wait for the template's Release. Exits with 0 if it is done, 3 if it has failed, and 4 if time is up
    Wait(wait::Flags),
    /// Stop all rollouts of a namespace, or of all
    Block(blocks::BlockFlags),
    /// Lift a block
    Unblock(blocks::UnblockFlags),
    /// Print a first Application for a chart, a folder in Git, or a release that Helm has installed
    Init(Box<init::Flags>),
    /// Check the Applications of a file or a folder, and show where they would run and what each step would do
    Plan(preview::PlanFlags),
    /// Print the objects of each cluster, with secrets masked
    Render(preview::RenderFlags),
    /// Compare a file's template and objects with those of the Release that runs, with secrets masked
    Diff(preview::DiffFlags),
    /// Try a template's checks on the pods that run, now or over the past. Exits with 3 unless all pass
    Check(preview::CheckFlags),
    /// Serve a live page: on loopback with your credentials, or for a team with each person's own
    Dashboard(Box<dashboard::Flags>),
    /// Check the installation and every cluster, and name each remedy. Exits with 3 if something is broken
    Doctor(doctor::Flags),
    /// Manage the application clusters
    #[command(subcommand)]
    Clusters(Box<clusters::Command>),
    /// Save or restore Applications and Releases
    #[command(subcommand)]
    Backup(backup::Command),
    #[command(flatten)]
    Legacy(legacy::Command),
    /// Print a script that completes these commands
    Completion { shell: clap_complete::Shell },
}

impl Command {
    /// `program` is the whole command line that this is part of.
    pub async fn run(self, connection: &Connection, program: clap::Command) -> Result<ExitCode> {
        match self {
            Self::Status(flags) => status::show(connection, &flags).await,
            Self::History(flags) => status::history(connection, &flags).await,
            Self::Log(flags) => log::show(connection, &flags).await,
            Self::Approve(flags) => steer::approve(connection, &flags).await,
            Self::Promote(flags) => steer::promote(connection, &flags).await,
            Self::Abort(flags) => steer::abort(connection, &flags).await,
            Self::Retry(target) => steer::retry(connection, &target).await,
            Self::Skip(flags) => steer::skip(connection, &flags).await,
            Self::Rollback(flags) => steer::rollback(connection, &flags).await,
            Self::Restart(target) => steer::restart(connection, &target).await,
            Self::Wait(flags) => return wait::run(connection, &flags).await,
            Self::Block(flags) => blocks::block(connection, &flags).await,
            Self::Unblock(flags) => blocks::unblock(connection, &flags).await,
            Self::Init(flags) => init::run(connection, &flags).await,
            Self::Plan(flags) => preview::plan(connection, &flags).await,
            Self::Render(flags) => preview::render(connection, &flags).await,
            Self::Diff(flags) => return preview::diff(connection, &flags).await,
            Self::Check(flags) => return preview::check(connection, &flags).await,
            Self::Dashboard(flags) => dashboard::serve(connection, *flags).await,
            Self::Doctor(flags) => return doctor::run(connection, &flags).await,
            Self::Clusters(command) => command.run(connection).await,
            Self::Backup(command) => command.run(connection).await,
            Self::Legacy(command) => command.run(connection).await,
            Self::Completion { shell } => terminal::print(&completion(shell, program)?),
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

/// The generator's script for bash does not work under a name with a hyphen.
fn completion(shell: clap_complete::Shell, program: clap::Command) -> Result<String> {
    const STAND_IN: &str = "slipwayprogram";
    let (name, mut script) = (program.get_name().to_owned(), Vec::new());
    clap_complete::generate(shell, &mut program.name(STAND_IN), STAND_IN, &mut script);
    Ok(String::from_utf8(script)?.replace(STAND_IN, &name))
}
