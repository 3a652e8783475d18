use super::*;

fn template(hash: char) -> Value {
    json!({"metadata": {"annotations": {annotation::TEMPLATE: hash.to_string()}}})
}

/// A letter for each member's template: `o` old, `n` new, `x` another. It is upper case if it is not ready.
/// The templates in `bad` never turn ready, and a `?` there says that the old one's Release never completed.
/// Tells each replacement, and then the StatefulSet's template.
fn run(members: &str, primary: usize, percent: i32, (old, bad): (Option<char>, &str)) -> String {
    let pod = |ordinal: usize, letter: char, uid: usize| {
        let mut pod = template(letter.to_ascii_lowercase());
        pod["metadata"]["name"] = format!("db-{ordinal}").into();
        pod["metadata"]["uid"] = uid.to_string().into();
        pod["metadata"]["labels"] = json!({"primary": (ordinal == primary).to_string()});
        pod["status"]["conditions"] =
            json!([{"type": "Ready", "status": if letter.is_lowercase() { "True" } else { "False" }}]);
        pod
    };
    let mut pods: Vec<_> =
        members.chars().enumerate().map(|(ordinal, letter)| pod(ordinal, letter, 0)).collect();
    let spec = json!({"replicas": pods.len(), "template": template('o')});
    let mut live = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"}, "spec": spec, "status": {"availableReplicas": 9}});
    let (new, old, mut story) = (template('n'), old.map(template), Vec::new());
    let last = Selector { match_labels: [("primary".into(), "true".into())].into(), ..Selector::default() };
    for round in 1..30 {
        let plan = plan(
            &[Set { live: &live, new: &new, old: old.as_ref(), is_old_unproven: bad.contains('?') }],
            &pods,
            percent,
            Some(&last),
        );
        match plan.act {
            Some(Act::Write(next)) => live = next,
            Some(Act::Delete(gone)) => {
                let ordinal = pods.iter().position(|pod| *pod == gone).unwrap_or_default();
                let letter = template_of(live.pod()).chars().next().unwrap_or_default();
                pods[ordinal] = pod(
                    ordinal,
                    if bad.contains(letter) { letter.to_ascii_uppercase() } else { letter },
                    round,
                );
                story.push(format!("{ordinal}{letter}"));
            }
            None => {
                return format!(
                    "{} | {}{}",
                    story.join(" "),
                    template_of(live.pod()),
                    if plan.wait.is_some() { " waits" } else { "" }
                );
            }
        }
    }
    "it never ends".into()
}

#[test]
fn members_move_one_at_a_time_and_in_order() {
    let well = (Some('o'), "");
    for (name, members, primary, percent, sides, expected) in [
        ("rounded down", "ooo", 0, 33, well, " | o"),
        ("a canary", "ooo", 0, 50, well, "2n | o"),
        ("the primary last", "ooo", 2, 100, well, "1n 0n 2n | n"),
        ("unready ones first", "Ooo", 1, 100, well, "0n 2n 1n | n"),
        ("an unready primary too", "oOo", 1, 34, well, "1n | o"),
        ("a bad template stops it", "ooo", 0, 100, (Some('o'), "n"), "2n | n waits"),
        ("a fix for all that fail", "OOO", 0, 100, (Some('o'), "o"), "1n 2n 0n | n"),
        ("a step back", "nnn", 2, 34, well, "1o 0o | o"),
        ("back from a stuck member", "ooN", 0, 0, well, "2o | o"),
        ("a ready one waits for the others", "Onn", 0, 0, well, " | o waits"),
        ("a third Release", "oxx", 0, 34, well, "2n 1o | o"),
        ("nothing goes back to a failed start", "xOx", 0, 34, (Some('o'), "o?"), "1n | o"),
        ("nor does a step back", "nOO", 0, 0, (Some('o'), "o?"), " | o"),
        ("nor to a template that nothing has run", "nnn", 0, 0, (Some('o'), "?"), " | n"),
        ("an unfinished Release that works takes them back", "onN", 0, 0, (Some('o'), "?"), "2o 1o | o"),
        ("an unchanged template", "nnn", 0, 50, (Some('n'), ""), " | n"),
        ("an incumbent that is out of sight", "ooo", 0, 34, (None, ""), " | o waits"),
        ("an abort", "nxX", 0, 100, (None, ""), "2n 1n | n"),
    ] {
        assert_eq!(run(members, primary, percent, sides), expected, "{name}");
    }
}

#[test]
fn a_change_to_what_cannot_change_names_the_field() {
    let set = |spec: Value| json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"}, "spec": spec});
    let claims = |size: &str| json!([{"spec": {"resources": {"requests": {"storage": size}}}}]);
    let live = set(
        json!({"podManagementPolicy": "OrderedReady", "serviceName": "", "volumeClaimTemplates": claims("1Gi")}),
    );
    for (spec, field) in [
        (json!({"replicas": 5, "volumeClaimTemplates": claims("1024Mi")}), None),
        (json!({"volumeClaimTemplates": claims("2Gi")}), Some("spec.volumeClaimTemplates")),
        (json!({}), Some("spec.volumeClaimTemplates")),
        (json!({"serviceName": "db"}), Some("spec.serviceName")),
        (json!({"podManagementPolicy": "Parallel"}), Some("spec.podManagementPolicy")),
    ] {
        assert_eq!(
            data::immutable_change(&set(spec), &live).as_ref().and_then(|it| it.split(' ').next()),
            field
        );
    }
}

fn member(name: &str, hash: char, is_ready: bool, role: &str) -> Value {
    let mut pod = template(hash);
    (pod["metadata"]["name"], pod["metadata"]["labels"]) = (name.into(), json!({"role": role}));
    pod["status"]["conditions"] =
        json!([{"type": "Ready", "status": if is_ready { "True" } else { "False" }}]);
    pod
}

#[test]
fn an_abort_replaces_a_stuck_member_that_keeps_a_higher_one_from_coming_back() {
    let metadata = json!({"name": "db", "annotations": {annotation::MOVING: "db-1/uid"}});
    let mut live = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata, "spec": {"replicas": 2, "template": template('x')}});
    let (pods, new) = ([member("db-0", 'x', false, "")], template('n'));
    let act = |live: &Value| {
        plan(&[Set { live, new: &new, old: None, is_old_unproven: false }], &pods, 100, None).act
    };
    if let Some(Act::Write(next)) = act(&live) {
        live = next;
    }
    assert_eq!((template_of(live.pod()), act(&live)), ("n", Some(Act::Delete(pods[0].clone()))));
}

#[test]
fn members_go_only_when_none_of_them_can_be_the_last_one() {
    let last = Selector { match_labels: [("role".into(), "primary".into())].into(), ..Selector::default() };
    for (going, staying, is_needed) in [
        (Some((true, "primary")), "", true),
        (Some((true, "")), "", false),
        (Some((false, "")), "", true),
        (None, "", true),
        (None, "primary", false),
    ] {
        let going = Vec::from_iter(going.map(|(is_ready, role)| member("c-0", 'o', is_ready, role)));
        assert_eq!(
            data::still_needed(&going, 1, &[member("a-0", 'o', true, staying)], Some(&last)).is_some(),
            is_needed,
            "{going:?}"
        );
    }
}

#[test]
fn a_set_that_goes_to_zero_leaves_its_data_behind() {
    let set = |replicas| {
        [
            json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"}, "spec": {"replicas": replicas, "volumeClaimTemplates": [{}]}}),
        ]
    };
    assert_eq!(
        [(0, 2), (1, 2), (0, 0)].map(|(ours, theirs)| data::left_behind(&set(ours), &set(theirs)).is_some()),
        [true, false, false]
    );
}

#[test]
fn what_is_taken_over_from_helm_keeps_its_claims() {
    let set = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"}});
    let patch = crate::agent::install::takeover::patch(&set, &set);
    assert_eq!(patch["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"], "Retain");
}
