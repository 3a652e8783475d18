//! An abort outlives the management cluster.

use super::*;

#[test]
fn a_rebuild_from_git_does_not_start_what_was_taken_back() {
    let cases: [(i32, Act); 2] = [(1, |b| _ = b.abort("v2", true)), (2, |b| _ = b.roll_back("v1", true))];
    for (step, take_back) in cases {
        let mut bench = Bench::with_v2_at(step, BOTH);
        take_back(&mut bench);
        bench.run();
        for _ in 0..2 {
            assert_eq!(bench.forget(&["v1", "v2"]).run(), "");
            bench.says("v2", "Aborted True");
        }
        assert!(bench.retry().run().contains("eu v2 10%"));
        assert_eq!(bench.forget(&["v1", "v2"]).run(), "");
        assert!(!bench.release("v2").spec.aborted);
    }
}

#[test]
fn neither_does_a_backup_from_before_the_abort() {
    let mut bench = Bench::with_v2_at(1, BOTH);
    let mut backup = bench.release("v2").clone();
    bench.abort("v2", true).run();
    backup.metadata.uid = Some("restored".into());
    (backup.metadata.generation, backup.status) = (Some(1), None);
    *bench.release("v2") = backup;
    assert_eq!(bench.run(), "");
    bench.says("v2", "Aborted True");
}

#[test]
fn another_template_starts() {
    let mut bench = Bench::with_v2_at(1, EU);
    bench.abort("v2", true).run();
    assert!(bench.forget(&["v1", "v2"]).edit("v3", EU).run().contains("eu v3 10%"));
}
