//! Moves the members of a StatefulSet, or of a workload's node sets, from one template to another.
//!
//! Each StatefulSet is `OnDelete`, so a member changes only when its pod is made again, and then gets the
//! StatefulSet's template. So that template is the incumbent's while any member is to keep it, and is the
//! contender's only for as long as it takes to replace one pod.

pub mod data;
#[cfg(test)]
mod tests;

use serde_json::{Value, json};
use slipway_api::rendered::{Rendered, items, labels};
use slipway_api::{Selector, SetStatus, annotation, label};

use crate::agent::install::health;

pub struct Set<'a> {
    pub live: &'a Value,
    /// The template of the Release that leads.
    pub new: &'a Value,
    /// The incumbent's, if it has this StatefulSet.
    pub old: Option<&'a Value>,
    /// The old one's Release never completed. No ready member of a third goes there, and none goes back unless
    /// another is ready with it.
    pub is_old_unproven: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Act {
    /// Holds the StatefulSet as it is to be.
    Write(Value),
    /// Holds the pod as it was read.
    Delete(Value),
}

#[derive(Debug, Default)]
pub struct Plan {
    /// Plan again after it.
    pub act: Option<Act>,
    /// `None` once the members stand at the step.
    pub wait: Option<String>,
    pub sets: Vec<SetStatus>,
}

struct Member<'a> {
    set: &'a Set<'a>,
    name: String,
    ordinal: i64,
    /// `None` if it is missing or terminating.
    pod: Option<&'a Value>,
}

pub(crate) fn is_ready(pod: &Value) -> bool {
    items(&pod["status"]["conditions"]).iter().any(|it| it["type"] == "Ready" && it["status"] == "True")
}

/// What Helm made has no hash.
pub fn template_of(pod: &Value) -> &str {
    pod.annotation(annotation::TEMPLATE).unwrap_or_default()
}

/// Of the templates of [`data::forerunners`], the one that most members run.
pub fn most_run(templates: Vec<Value>, pods: &[Value]) -> Option<Value> {
    let running =
        |template: &Value| pods.iter().filter(|pod| template_of(pod) == template_of(template)).count();
    templates.into_iter().max_by_key(running)
}

impl<'a> Set<'a> {
    fn old(&self) -> &'a Value {
        self.old.unwrap_or(self.new)
    }

    fn is_changed(&self) -> bool {
        template_of(self.old()) != template_of(self.new)
    }

    fn members(&'a self, pods: &'a [Value]) -> impl Iterator<Item = Member<'a>> {
        let spec = &self.live["spec"];
        let first = spec["ordinals"]["start"].as_i64().unwrap_or(0);
        (first..first + spec["replicas"].as_i64().unwrap_or(1)).map(move |ordinal| {
            let name = format!("{}-{ordinal}", self.live.name());
            let pod =
                pods.iter().find(|pod| pod.name() == name && pod["metadata"]["deletionTimestamp"].is_null());
            Member { set: self, name, ordinal, pod }
        })
    }

    /// The write that gives it this template and this mark, unless it has them.
    fn write(&self, template: &Value, moving: Option<&str>) -> Option<Act> {
        let is_so = template_of(self.live.pod()) == template_of(template)
            && self.live.annotation(annotation::MOVING) == moving;
        (!is_so).then(|| {
            let mut next = self.live.clone();
            (next["spec"]["template"], next["spec"]["updateStrategy"]) =
                (template.clone(), json!({"type": "OnDelete"}));
            next["metadata"]["annotations"][annotation::MOVING] = json!(moving);
            next["metadata"]["annotations"]
                .as_object_mut()
                .into_iter()
                .for_each(|all| all.retain(|_, it| !it.is_null()));
            Act::Write(next)
        })
    }
}

impl Member<'_> {
    /// One that is absent will come back with the StatefulSet's.
    fn template(&self) -> &str {
        template_of(self.pod.unwrap_or(self.set.live.pod()))
    }

    fn is_new(&self) -> bool {
        self.template() == template_of(self.set.new)
    }

    fn is_stray(&self) -> bool {
        !self.is_new() && self.template() != template_of(self.set.old())
    }

    fn is_ready(&self) -> bool {
        self.pod.is_some_and(is_ready)
    }

    fn is_on_its_way(&self) -> bool {
        let moving = self.set.live.annotation(annotation::MOVING).and_then(|it| it.split_once('/'));
        self.pod.is_none() && moving.is_some_and(|(name, _)| name == self.name)
    }

    fn title(&self) -> String {
        let set = self.set.live.label(label::NODE_SET).map(|set| format!(" of the node set {set:?}"));
        format!("member {}{}", self.name, set.unwrap_or_default())
    }

    fn trouble(&self) -> String {
        let cause =
            self.pod.and_then(|pod| health::trouble(std::slice::from_ref(pod))).map(|it| format!(" ({it})"));
        format!(
            "{} is {}{}",
            self.title(),
            if self.pod.is_some() { "not ready" } else { "missing" },
            cause.unwrap_or_default()
        )
    }
}

/// `percent` of the members, rounded down, are to run the new template.
pub fn plan(sets: &[Set], pods: &[Value], percent: i32, update_last: Option<&Selector>) -> Plan {
    let members: Vec<_> = sets.iter().flat_map(|set| set.members(pods)).collect();
    let of = |set: &Set| Vec::from_iter(members.iter().filter(|it| std::ptr::eq(it.set.live, set.live)));
    let statuses = sets.iter().map(|set| {
        let count = |holds: fn(&Member) -> bool| {
            of(set).into_iter().filter(|it| holds(it)).count().try_into().unwrap_or(i32::MAX)
        };
        let names = |is_new: bool| {
            let running = of(set).into_iter().filter(|it| it.pod.is_some() && it.is_new() == is_new);
            running.map(|it| it.name.clone()).collect()
        };
        let name = set.live.label(label::NODE_SET).unwrap_or(set.live.name()).into();
        SetStatus {
            name,
            desired: count(|_| true),
            available: count(|it| it.is_ready()),
            updated: Some(count(|it| it.pod.is_some() && it.is_new())),
            updated_pods: names(true),
            other_pods: names(false),
        }
    });
    let done = |act, wait| Plan { act, wait, sets: statuses.clone().collect() };

    // An incumbent that is not to be seen may only have lost its target.
    if let Some(member) = members.iter().find(|it| percent < 100 && it.set.old.is_none() && !it.is_new()) {
        return done(
            None,
            Some(format!(
                "the template that {} has to keep is not known; the last step moves it all the same",
                member.title()
            )),
        );
    }
    // Members whose template is the same on both sides count first, and never move.
    let unchanged = members.iter().filter(|it| !it.set.is_changed()).count();
    let due =
        (members.len() * usize::try_from(percent.clamp(0, 100)).unwrap_or(0) / 100).saturating_sub(unchanged);
    let moved = members.iter().filter(|it| it.set.is_changed() && it.is_new()).count();
    let is_due_back = |set: &Set| {
        let old_works = || of(set).iter().any(|it| it.is_ready() && it.template() == template_of(set.old()));
        moved > due && (!set.is_old_unproven || old_works())
    };
    let at_rest = |set: &Set| {
        let is_all_new = of(set).iter().all(|it| it.is_new())
            && (!is_due_back(set) || of(set).iter().all(|it| it.pod.is_some()));
        let is_given = percent >= 100 || (is_all_new && !of(set).is_empty());
        set.write(if is_given { set.new } else { set.old() }, None)
    };
    let others_at_rest =
        |busy: &Set| sets.iter().filter(|set| !std::ptr::eq(set.live, busy.live)).find_map(at_rest);

    let is_due_forward = |it: &Member| moved < due && !it.is_new() && it.set.is_changed();
    let has_to_move = |it: &&Member| {
        is_due_forward(it)
            || (it.is_stray() && !(it.set.is_old_unproven && it.is_ready()))
            || (it.is_new() && it.set.is_changed() && is_due_back(it.set))
    };
    let is_held_up = |absent: &Member| {
        of(absent.set)
            .iter()
            .any(|it| it.ordinal < absent.ordinal && it.pod.is_some() && !it.is_ready() && has_to_move(it))
    };
    if let Some(member) = members.iter().find(|member| member.is_on_its_way() && !is_held_up(member)) {
        // Its absent fellows come back with the same template, so it is not kept if that makes too many.
        let absent = of(member.set).iter().filter(|it| it.pod.is_none()).count();
        let without_them = moved - if member.is_new() && member.set.is_changed() { absent } else { 0 };
        let template = if without_them + absent <= due { member.set.new } else { member.set.old() };
        let act = member
            .set
            .write(template, member.set.live.annotation(annotation::MOVING))
            .or_else(|| others_at_rest(member.set));
        return done(act, Some(format!("{} is being replaced", member.title())));
    }

    let is_last = |it: &Member| {
        update_last.zip(it.pod).is_some_and(|(last, pod)| last.matches(&labels(&pod["metadata"]["labels"])))
    };
    // Kubernetes makes no member again while a lower one is not ready.
    let order = |it: &&Member| {
        (it.is_ready(), is_last(it), !it.is_stray(), if it.is_ready() { -it.ordinal } else { it.ordinal })
    };
    let next = members.iter().filter(|it| it.pod.is_some()).filter(has_to_move).min_by_key(order);
    let unready = members.iter().find(|it| !it.is_ready());
    let is_steady = sets.iter().all(|set| {
        set.live["status"]["availableReplicas"].as_i64() >= Some(of(set).len() as i64) || of(set).is_empty()
    });

    if let Some((member, pod)) = next
        .and_then(|it| Some((it, it.pod?)))
        .filter(|(it, _)| !it.is_ready() || (unready.is_none() && is_steady))
    {
        let (set, mark) =
            (member.set, format!("{}/{}", member.name, pod["metadata"]["uid"].as_str().unwrap_or_default()));
        let absent = of(set).iter().filter(|it| it.pod.is_none() && !it.is_new()).count();
        if !is_due_forward(member) || moved + absent < due {
            let is_observed = set.live["status"]["observedGeneration"] == set.live["metadata"]["generation"];
            let write = others_at_rest(set)
                .or_else(|| set.write(if is_due_forward(member) { set.new } else { set.old() }, Some(&mark)));
            let act = write.or_else(|| is_observed.then(|| Act::Delete(pod.clone())));
            return done(act, Some(format!("{} is being replaced", member.title())));
        }
    }
    let waiting = members.iter().find(has_to_move).map(|it| {
        format!(
            "{} moves once the others are ready{}",
            it.title(),
            unready.map(|it| format!(": {}", it.trouble())).unwrap_or_default()
        )
    });
    let act = sets.iter().find_map(at_rest);
    let unwell = members.iter().find(|it| it.is_new() && !it.is_ready()).map(Member::trouble);
    let settling = act.as_ref().map(|_| "a StatefulSet's template is being set".to_owned());
    done(act, unwell.or(waiting).or(settling))
}
