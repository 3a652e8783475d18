//! A number or a percentage, as in a Deployment's `maxSurge`.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Amount {
    Count(u32),
    /// Such as `25%`.
    Percent(String),
}

impl Amount {
    pub fn rounded_up(&self, whole: usize) -> usize {
        self.hundredths(whole).div_ceil(100)
    }

    pub fn rounded_down(&self, whole: usize) -> usize {
        self.hundredths(whole) / 100
    }

    /// The API server lets through only percentages that can be read.
    fn hundredths(&self, whole: usize) -> usize {
        match self {
            Self::Count(count) => usize::try_from(*count).unwrap_or(usize::MAX).saturating_mul(100),
            Self::Percent(text) => {
                text.trim_end_matches('%').parse().map_or(0, |it| whole.saturating_mul(it))
            }
        }
    }
}

impl std::fmt::Display for Amount {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Count(count) => count.fmt(f),
            Self::Percent(text) => text.fmt(f),
        }
    }
}
