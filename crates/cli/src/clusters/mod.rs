//! `mgmt clusters …`

mod credential;
mod file;
mod join;
mod rights;

use anyhow::Result;
use clap::Subcommand;
use slipway_runtime::flags::Connection;

#[derive(Subcommand)]
pub enum Command {
    /// Prepare application clusters, and register them in the management cluster
    Join(join::Flags),
}

impl Command {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        match self {
            Self::Join(flags) => join::run(connection, &flags).await,
        }
    }
}
