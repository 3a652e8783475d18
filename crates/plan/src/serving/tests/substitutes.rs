//! What stays while the pods that should serve are not ready.

use slipway_api::{Record, Traffic, annotation};

use super::*;

/// `a` is complete.
fn with_incumbent(sides: [Side; 2]) -> Snapshot {
    let mut snapshot = snapshot(sides);
    let record = Record { version: Record::VERSION, complete: true, ..Record::default() };
    Arc::make_mut(&mut snapshot.traffic_targets[0]).annotate(annotation::TARGET_RECORD, record.encode());
    snapshot
}

#[test]
fn no_healthy_pod_is_taken_out_or_removed_while_its_replacement_is_not_ready() {
    let cases = [
        ("the contender dies in the last drain", [(0, 0, "iiii"), (100, 100, "uuuu")], ""),
        ("it dies before the incumbent is out", [(0, 0, "ssss"), (100, 100, "uuuu")], ""),
        ("one of its pods dies in the drain", [(0, 0, "iiii"), (100, 100, "sssu")], ""),
        ("its pods have gone", [(0, 0, "iiii"), (100, 100, "")], ""),
        ("a weight with no pods", [(100, 0, "ssss"), (0, 100, "")], ""),
        ("the incumbent dies in an abort", [(100, 100, "uuuu"), (0, 0, "ss")], ""),
        ("a version that never served is not tried", [(100, 100, "uuuu"), (50, 0, "ii")], ""),
    ];
    let wrong = cases.into_iter().filter_map(|(name, sides, expected)| {
        let story = run(with_incumbent(sides), true);
        (story != expected).then(|| format!("{name}: {story}"))
    });
    assert_eq!(Vec::from_iter(wrong), [""; 0]);
}

#[test]
fn under_a_quota_a_few_pods_give_way_and_never_the_last() {
    let cases = [
        ("a quarter at a time", [(100, 100, "ss"), (0, 0, "sss")], ""),
        ("with no incumbent pod yet", [(100, 100, ""), (0, 0, "ssss")], ""),
        ("the last that serves", [(100, 100, ""), (0, 0, "s")], ""),
    ];
    let wrong = cases.into_iter().filter_map(|(name, sides, expected)| {
        let mut snapshot = with_incumbent(sides);
        let incumbent = Arc::make_mut(&mut snapshot.deployments[0]);
        (incumbent.replicas, incumbent.stuck) = (4, Some("exceeded quota: small".into()));
        let story = run(snapshot, true);
        (story != expected).then(|| format!("{name}: {story}"))
    });
    assert_eq!(Vec::from_iter(wrong), [""; 0]);
}

#[test]
fn old_pods_serve_on_for_the_overlap() {
    for (drain, overlap, expected) in [
        (None, None, "+b0, +b1, wait 3s, -a0, -a1, rest on b"),
        (Some("10s"), None, "+b0, +b1, wait 10s, -a0, -a1, rest on b"),
        (Some("10s"), Some("1m"), "+b0, +b1, wait 60s, -a0, -a1, rest on b"),
        (None, Some("0s"), "+b0, +b1, -a0, -a1, rest on b"),
    ] {
        let mut snapshot = snapshot([(50, 0, "ss"), (50, 100, "ii")]);
        let (drain, overlap) = (drain.map(Into::into), overlap.map(Into::into));
        Arc::make_mut(&mut snapshot.traffic_targets[1]).spec.traffic =
            Some(Traffic { drain, overlap, ..Traffic::default() });
        assert_eq!(run(snapshot, true), expected);
    }
}
