//! Reads YAML as Helm and kubectl do: version 1.1, where `yes` is true and `0644` is octal.

use serde_saphyr::{DuplicateKeyPolicy, Options};

pub fn options() -> Options {
    serde_saphyr::options! {
        legacy_octal_numbers: true,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        with_snippet: false,
        // The size of the input is bounded where it is read. The defaults are too small for real indexes.
        budget: serde_saphyr::budget! {
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_total_scalar_bytes: 256 << 20,
            max_documents: 10_000,
        },
    }
}
