//! `wait`

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::{Args, ValueEnum};
use indicatif::{ProgressBar, ProgressStyle};
use slipway_api::duration;
use slipway_plan::present::steering::{Goal, Outcome, Vigil};
use slipway_plan::present::summary::State;
use slipway_runtime::flags::Connection;

use crate::hub::{Hub, PACE, Target};
use crate::status;
use crate::terminal::{plain, print};

const FAILED: u8 = 3;
const TIMED_OUT: u8 = 4;

#[derive(Clone, Copy, ValueEnum)]
enum For {
    Complete,
    Step,
}

#[derive(Args)]
pub struct Flags {
    #[command(flatten)]
    target: Target,
    /// Its completion, or only the step that it is headed for
    #[arg(long = "for", default_value = "complete", value_name = "WHAT")]
    goal: For,
    /// 0 is no limit
    #[arg(long, default_value = "30m", value_parser = duration::parse, value_name = "DURATION")]
    timeout: Duration,
    /// How long it may be stalled before that counts as a failure, since some causes clear by themselves
    #[arg(long, default_value = "10s", value_parser = duration::parse, value_name = "DURATION")]
    grace: Duration,
}

pub async fn run(connection: &Connection, flags: &Flags) -> Result<ExitCode> {
    let (hub, name) = (Hub::open(connection, &flags.target.scope).await?, &flags.target.application);
    let goal = if matches!(flags.goal, For::Step) { Goal::Step } else { Goal::Complete };
    let bar =
        ProgressBar::new(1).with_style(ProgressStyle::with_template("{elapsed:>4} {bar:20} {wide_msg}")?);
    let (mut subject, started) = (hub.subject(name).await?, Instant::now());
    let (mut vigil, mut last_well) = (Vigil::new(&subject, goal), started);
    let code = loop {
        let summary = subject.summary();
        bar.set_length(summary.steps.len().try_into()?);
        bar.set_position(summary.achieved_step.map_or(0, |step| step + 1).try_into().unwrap_or(0));
        bar.set_message(plain(
            &summary.causes.first().map_or_else(|| status::progress(&summary), status::placed),
        ));
        match vigil.look(&subject) {
            Outcome::Done => break 0,
            Outcome::Failed if summary.state != State::Stalled || last_well.elapsed() >= flags.grace => {
                break FAILED;
            }
            _ if !flags.timeout.is_zero() && started.elapsed() >= flags.timeout => break TIMED_OUT,
            Outcome::Pending => last_well = Instant::now(),
            Outcome::Failed => {}
        }
        tokio::time::sleep(PACE).await;
        match hub.find(name).await {
            Ok(Some(found)) => subject = found,
            Ok(None) => break FAILED,
            // A pipeline should outlast a restart of the API server.
            Err(error) => bar.set_message(format!("{error:#}")),
        }
    };
    bar.finish_and_clear();
    print(&status::one(&subject.summary()))?;
    match code {
        FAILED => eprintln!("error: the awaited Release has failed, gone or been superseded"),
        TIMED_OUT => eprintln!("error: it is not done after {:?}", flags.timeout),
        _ => {}
    }
    Ok(code.into())
}
