//! When the fleet's receiver hears that a cluster is out of service, and that it is back.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::json;
use slipway_api::condition::kind;
use slipway_api::{Cluster, Condition, Conditions, Meta, Truth, Write};

use super::notices::Notice;
use crate::Timestamp;
use crate::common::time::after;
use crate::management::observe::health::out_of_service_since;

/// A restart of an API server is nobody's business.
const GRACE: Duration = Duration::from_secs(60);

pub struct News {
    pub due: Timestamp,
    pub notice: Notice,
    /// Notes that it was taken.
    pub write: Write<Cluster>,
}

/// What the receiver has yet to hear of this cluster.
pub fn news(cluster: &Arc<Cluster>) -> Option<News> {
    let (name, conditions) = (cluster.name(), cluster.conditions());
    let (since, told) = (out_of_service_since(cluster), conditions.find(kind::OUTAGE_NOTIFIED));
    let (event, time, due, cause) = match (since, told) {
        (Some(since), None) => (
            "clusterDown",
            since,
            after(since, GRACE),
            conditions.iter().find(|it| it.status == Truth::False),
        ),
        (None, Some(_)) => {
            let back = conditions.find(kind::AGENT_READY)?.last_transition_time.as_ref()?.0;
            ("clusterUp", back, back, None)
        }
        _ => return None,
    };
    let message =
        cause.map_or("it is in service again".into(), |it| format!("it is out of service: {}", it.message));
    let notice = Notice {
        json: json!({
            "version": 1, "id": format!("{name}/{event}/{}", time.as_millisecond()), "event": event, "time": Time(time),
            "namespace": "", "application": "", "release": "", "step": "", "cluster": name, "images": [],
            "reason": cause.map_or("", |it| &it.reason), "message": message, "needs": cause.map(|_| "repair"),
        }),
        text: format!("Cluster {name}: {message}"),
    };
    let write = Write::status(cluster, |cluster| {
        let conditions = &mut cluster.status.get_or_insert_default().conditions;
        conditions.retain(|it| it.kind != kind::OUTAGE_NOTIFIED);
        let told = Condition {
            last_transition_time: Some(Time(due)),
            ..Condition::new(kind::OUTAGE_NOTIFIED, true)
        };
        conditions.extend(cause.map(|_| told));
    })?;
    Some(News { due, notice, write })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::management::observe::health::{Agent, Health, Link, status};

    #[test]
    fn an_outage_of_a_minute_is_told_once_and_so_is_its_end() {
        let (up, down) = (Link::Up(Agent::Running), Link::Down("no route".into()));
        let mut cluster = Arc::new(Cluster::new("eu-1", Default::default()));
        for (second, link, expected) in [
            (0, &up, ""),
            (10, &down, ""),
            (20, &up, ""),
            (30, &down, ""),
            (89, &down, ""),
            (90, &down, "Cluster eu-1: it is out of service: no route"),
            (91, &down, ""),
            (200, &Link::Up(Agent::Stopped), ""),
            (300, &up, "Cluster eu-1: it is in service again"),
            (301, &up, ""),
        ] {
            let now = Timestamp::from_second(second).unwrap();
            if let Some(write) = status(&cluster, &Health { link: link.clone(), ..Health::default() }, now) {
                cluster = Arc::new(write.object().clone());
            }
            let told = news(&cluster).filter(|it| it.due <= now);
            assert_eq!(told.as_ref().map_or("", |it| &it.notice.text), expected, "at {second}");
            cluster = told.map_or(cluster, |it| Arc::new(it.write.object().clone()));
        }
    }
}
