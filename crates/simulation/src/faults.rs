//! What each fault does to the world.

use std::time::Duration;

use kube::Resource;
use slipway_api::{Meta, MetaMut, Release, annotation};
use slipway_plan::agent::members::Act;

use crate::event::{Fault, nth};
use crate::judge::Verdict;
use crate::members::Change;
use crate::store::Store;
use crate::world::World;

const JSON_ANNOTATIONS: [&str; 2] = [annotation::STATE, annotation::INPUTS];
const DAMAGE: char = '!';

pub fn is_damaged(release: &Release) -> bool {
    JSON_ANNOTATIONS.iter().any(|key| release.annotation(key).is_some_and(|text| text.ends_with(DAMAGE)))
}

pub fn mend(release: &mut Release) {
    for key in JSON_ANNOTATIONS {
        if let Some(whole) =
            release.annotation(key).and_then(|text| text.strip_suffix(DAMAGE)).map(String::from)
        {
            release.annotate(key, whole);
        }
    }
}

impl World {
    pub fn strike(&mut self, fault: Fault) -> Verdict<Option<&'static str>> {
        let place = |number: u8| usize::from(number % 3);
        Ok(match fault {
            // These are counted when they meet a call.
            Fault::Conflict | Fault::ReplyLost | Fault::DelayedWrite => {
                self.armed = Some(fault);
                None
            }
            Fault::LateWrite(number) if !self.late.is_empty() => {
                self.make_late_call(usize::from(number) % self.late.len()).map(|()| None)?
            }
            Fault::LateWrite(_) => None,
            Fault::PrometheusFails => {
                self.prometheus_fails = true;
                None
            }
            Fault::StallWatch(number) => nth(&self.all_watches(), number).map(|(program, number)| {
                self.watch(*program, *number).lag().is_stalled.set(true);
                self.log.tell(|| format!("watch {number} of program {program}:"));
                "fault: a watch stalls"
            }),
            Fault::Crash(number) | Fault::Depose(number) => {
                let under_way = self.restart(usize::from(number % 4));
                let was_writing = !under_way.is_empty();
                if let Fault::Depose(_) = fault {
                    self.late.extend(under_way);
                    Some("fault: a leader is replaced")
                } else {
                    Some(if was_writing { "fault: a crash between two writes" } else { "fault: a crash" })
                }
            }
            Fault::Partition(number) => {
                self.clusters[place(number)].is_partitioned = true;
                Some("fault: a cluster is cut off")
            }
            Fault::StallReplicaSets(number) => {
                self.clusters[place(number)].has_stalled_replica_sets = true;
                Some("fault: the ReplicaSets stall")
            }
            Fault::WatchesFail(number) => {
                self.clusters[place(number)].fails_watches = true;
                Some("fault: watches fail")
            }
            Fault::StopAgent(number) => {
                let lease = Duration::from_secs(if number / 3 % 2 == 0 { 0 } else { 40 });
                self.clusters[place(number)].lease_ends.get_or_insert(self.now + lease);
                self.restart(place(number) + 1);
                Some("fault: an agent stops")
            }
            Fault::UnreadableCluster(number) => {
                let mut is_unreadable = self.management.is_unreadable.get();
                is_unreadable[place(number)] = true;
                self.management.is_unreadable.set(is_unreadable);
                self.wake(0);
                Some("fault: a Cluster cannot be read")
            }
            Fault::UnreadableAnnotation(number) => {
                let key = JSON_ANNOTATIONS[usize::from(number % 2)];
                let owned = self.management.owned();
                nth(&owned, number / 2).filter(|it| !is_damaged(it)).and_then(|release| {
                    let cut = format!("{}{DAMAGE}", release.annotation(key)?);
                    self.management.releases.edit(release, |it| it.annotate(key, cut));
                    Some("fault: an annotation cannot be read")
                })
            }
            Fault::Quota(number) => {
                let cluster = &mut self.clusters[place(number)];
                let pods = cluster.pods.all().len();
                cluster.set_quota(
                    [None, Some(pods), Some(pods + 1)][usize::from(number / 3 % 3)].filter(|_| pods > 0),
                );
                cluster.quota.map(|_| "fault: a quota is set")
            }
            Fault::PodFails(number)
            | Fault::PodEvicted(number)
            | Fault::DeploymentDeleted(number)
            | Fault::ContenderDies(number) => {
                let before = self.clusters[place(number)].pods.all();
                let struck = self.strike_pods(fault, place(number), number / 3);
                struck.inspect(|_| {
                    self.judge.after_pod_fault(
                        place(number),
                        &before,
                        &self.clusters[place(number)],
                        self.now,
                    )
                })
            }
            Fault::TargetDeleted(number) => {
                fn lose<K: Resource>(store: &Store<K>, number: u8) -> Option<&'static str> {
                    nth(&store.all(), number)
                        .map(|target| store.swap(target, None))
                        .map(|_| "fault: a target is deleted")
                }
                let cluster = &self.clusters[place(number)];
                self.judge.after_lost_target(place(number));
                match number / 3 % 3 {
                    0 => {
                        // Once its Release has gone, it alone says that the other two may go.
                        let all = cluster.installations.all();
                        self.judge.may_have_orphans |= nth(&all, number / 9).is_some_and(|it| {
                            it.is_uninstalled()
                                || (cluster.capacities.find(|ct| ct.name() == it.name()).is_none()
                                    && self
                                        .management
                                        .releases
                                        .find(|release| release.name() == it.name())
                                        .is_none())
                        });
                        lose(&cluster.installations, number / 9)
                    }
                    1 => lose(&cluster.capacities, number / 9),
                    _ => lose(&cluster.traffic, number / 9),
                }
            }
        })
    }

    fn strike_pods(&mut self, fault: Fault, index: usize, number: u8) -> Option<&'static str> {
        let cluster = &mut self.clusters[index];
        if let Fault::ContenderDies(_) = fault {
            let doomed =
                self.management.owned().into_iter().rfind(|it| !cluster.pods_of(it.name()).is_empty())?;
            cluster.failing.insert(doomed.name().into());
            cluster.pods_of(doomed.name()).iter().for_each(|pod| cluster.fail_pod(pod));
            return Some("fault: all of a contender's pods fail");
        }
        if let Some(set) = cluster.members.as_mut().filter(|_| !matches!(fault, Fault::PodFails(_))) {
            let pod = nth(&set.pods, number)?.clone();
            let (change, what) = match fault {
                Fault::PodEvicted(_) => (Change::Move(Act::Delete(pod)), "fault: a member is deleted"),
                _ => (Change::Remove, "fault: a StatefulSet is deleted"),
            };
            let before = set.pods.len();
            set.apply(change);
            set.last_fault = set.version;
            self.judge.after_lost_members(index, before - set.pods.len());
            self.wake(index + 1);
            return Some(what);
        }
        let pod = nth(&cluster.pods.all(), number)?.clone();
        match fault {
            Fault::PodFails(_) => {
                pod.is_ready().then(|| cluster.fail_pod(&pod)).map(|()| "fault: a pod fails")
            }
            Fault::PodEvicted(_) => {
                cluster.evict(&pod);
                Some("fault: a pod is evicted")
            }
            _ => {
                let deployment = cluster.deployment(pod.release()?)?;
                cluster.deployments.swap(&deployment, None);
                cluster.pods_of(&deployment.release).iter().for_each(|pod| cluster.evict(pod));
                Some("fault: a Deployment is deleted")
            }
        }
    }
}
