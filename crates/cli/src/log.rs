//! `log`

use anyhow::Result;
use slipway_api::{Journal, JournalEntry};
use slipway_runtime::flags::Connection;

use crate::hub::{Hub, explain};
use crate::status::HistoryFlags;
use crate::terminal::{heading, print, table};

pub async fn show(connection: &Connection, HistoryFlags { target, output }: &HistoryFlags) -> Result<()> {
    let hub = Hub::open(connection, &target.scope).await?;
    let entries = match hub.api::<Journal>().get_opt(&target.application).await.map_err(explain)? {
        Some(journal) => journal.spec.entries,
        None => hub.subject(&target.application).await.map(|_| Vec::new())?,
    };
    let rows = entries.iter().map(|it| Vec::from(cells(it)));
    print(
        &output
            .text(&entries, || table([heading(&COLUMNS.join(",").to_uppercase())].into_iter().chain(rows)))?,
    )
}

const COLUMNS: [&str; 7] = ["Time", "Who", "Event", "Release", "Step", "Cluster", "What"];

pub fn cells(entry: &JournalEntry) -> [String; 7] {
    let or = |text: &String, otherwise: &str| if text.is_empty() { otherwise.into() } else { text.clone() };
    let is_given = !entry.user.is_empty() && !entry.reason.is_empty();
    [
        entry.time.as_ref().map(|it| format!("{:.0}", it.0)).unwrap_or_default(),
        or(&entry.user, "mgmt"),
        entry.event.clone(),
        or(&entry.release, "-"),
        or(&entry.step, "-"),
        or(&entry.cluster, "-"),
        match &entry.message {
            message if is_given => format!("{message}: {:?}", entry.reason),
            // A Release that has failed is deleted, and then only this says what it was.
            message if entry.event == "started" && !entry.images.is_empty() => {
                format!("{message}: {}", entry.images.join(", "))
            }
            message => message.clone(),
        },
    ]
}
