//! Notes the clusters that the lead's waves have won, so that a later Release does not undo them.

use slipway_api::{Release, Write};

use crate::management::gates::growth::{has_grown, has_grown_around};
use crate::management::goals::roles::{ClusterGoals, Rollout};
use crate::management::goals::split::whole;
use crate::management::place::change::{Edit, Finding};

/// It is stored before the incumbent gives up its last traffic, since the cluster may then go out of sight.
pub fn note(rollout: &Rollout) -> Option<Write<Release>> {
    let lead = rollout.lead_version().filter(|lead| lead.has_waves())?;
    let is_won = |cluster: &&ClusterGoals| {
        let Some(own) = cluster.staying(rollout.lead).filter(|_| cluster.is_live()) else { return false };
        let is_alone = cluster.instances.iter().all(|it| it.index == own.index || it.targets.weight() == 0);
        // A gate may keep it short of its step, and a winner is given that step's share.
        own.goal.weight > 0
            && own.goal == whole(lead, cluster.name)
            && has_grown(rollout, cluster, own)
            && (is_alone || (cluster.may_move && !cluster.is_partway && has_grown_around(rollout, cluster)))
    };
    let open =
        rollout.clusters.iter().filter(|it| it.keeps_up() && lead.may_win(it.name) && !lead.has_won(it.name));
    let won = Some(Vec::from_iter(open.filter(is_won))).filter(|won| !won.is_empty())?;
    let mut edit = Edit::of(rollout.snapshot, lead, lead.release?);
    won.into_iter().for_each(|cluster| edit.find(Finding::Won(cluster.name)));
    edit.finish()
}
