//! Keeps of an index only what is needed, and counts it, since a few bytes of text can stand for an entry.

use std::collections::HashMap;

use serde::de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// In the error for an index or another answer that is too large.
pub const OVER_THE_LIMIT: &str = "is larger than the limit of";
/// Of all charts together. A chart counts as one too, and a long name or URL as several.
pub const MAX_VERSIONS: usize = 500_000;

fn weight_of(texts: &[&str]) -> usize {
    1 + texts.iter().map(|it| it.len()).sum::<usize>() / 128
}

fn spend<E: Error>(room: &mut usize, weight: usize) -> Result<(), E> {
    let too_many = || E::custom(format!("it {OVER_THE_LIMIT} {MAX_VERSIONS} versions"));
    *room = room.checked_sub(weight).ok_or_else(too_many)?;
    Ok(())
}

impl Index {
    /// As counted against [`MAX_VERSIONS`].
    pub fn weight(&self) -> usize {
        let chart = |(name, all): (&String, &Vec<Entry>)| {
            weight_of(&[name]) + all.iter().map(Entry::weight).sum::<usize>()
        };
        self.entries.iter().map(chart).sum()
    }
}

impl Entry {
    fn weight(&self) -> usize {
        let url = self.urls.as_ref().and_then(|it| it.0.as_deref());
        weight_of(&[self.version.as_deref(), url].map(Option::unwrap_or_default))
    }
}

#[derive(Debug, Deserialize)]
pub struct Index {
    #[serde(default, deserialize_with = "charts")]
    pub(super) entries: HashMap<String, Vec<Entry>>,
}

fn charts<'de, D: Deserializer<'de>>(deserializer: D) -> Result<HashMap<String, Vec<Entry>>, D::Error> {
    struct Charts;
    impl<'de> Visitor<'de> for Charts {
        type Value = HashMap<String, Vec<Entry>>;

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("a map of charts")
        }

        fn visit_none<E>(self) -> Result<Self::Value, E> {
            Ok(HashMap::new())
        }

        fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
            deserializer.deserialize_map(self)
        }

        fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
            let (mut charts, mut room) = (HashMap::new(), MAX_VERSIONS);
            while let Some(name) = map.next_key::<String>()? {
                spend(&mut room, weight_of(&[&name]))?;
                charts.insert(name, map.next_value_seed(Versions(&mut room))?);
            }
            Ok(charts)
        }
    }
    deserializer.deserialize_option(Charts)
}

/// Holds how many more there may be.
struct Versions<'a>(&'a mut usize);

impl<'de> DeserializeSeed<'de> for Versions<'_> {
    type Value = Vec<Entry>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Vec<Entry>, D::Error> {
        deserializer.deserialize_option(self)
    }
}

impl<'de> Visitor<'de> for Versions<'_> {
    type Value = Vec<Entry>;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a list of versions")
    }

    fn visit_none<E>(self) -> Result<Vec<Entry>, E> {
        Ok(Vec::new())
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Vec<Entry>, D::Error> {
        deserializer.deserialize_seq(self)
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut list: S) -> Result<Vec<Entry>, S::Error> {
        let mut entries = Vec::new();
        while let Some(entry) = list.next_element::<Option<Entry>>()? {
            spend(self.0, entry.as_ref().map_or(1, Entry::weight))?;
            entries.extend(entry);
        }
        Ok(entries)
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct Entry {
    pub(super) version: Option<String>,
    pub(super) urls: Option<FirstUrl>,
}

#[derive(Clone, Debug)]
pub(super) struct FirstUrl(pub Option<String>);

impl<'de> Deserialize<'de> for FirstUrl {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self(None))
    }
}

impl<'de> Visitor<'de> for FirstUrl {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a list of URLs")
    }

    fn visit_seq<S: SeqAccess<'de>>(mut self, mut list: S) -> Result<Self, S::Error> {
        while let Some(url) = list.next_element()? {
            self.0.get_or_insert(url);
        }
        Ok(self)
    }
}
