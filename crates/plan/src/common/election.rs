//! Which replica of a program leads. No decision compares two machines' clocks.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::LeaseSpec;

/// How long a Lease has to stand still before a standby takes it.
pub const LEASE_DURATION: Duration = Duration::from_secs(15);
/// For how long the leader may begin writes after it began a renewal that succeeded. The rest of the
/// Lease's duration lets those writes end.
pub const TENURE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Move {
    Renew,
    Take,
    /// Look again within this time.
    Wait(Duration),
    /// Another has led since we did, so what we remember is void.
    Quit,
}

/// `stood_for` is how long we have seen the Lease unchanged.
pub fn next(lease: &LeaseSpec, us: &str, has_led: bool, stood_for: Duration) -> Move {
    let holder = lease.holder_identity.as_deref().filter(|holder| !holder.is_empty());
    let duration = lease.lease_duration_seconds.and_then(|seconds| seconds.try_into().ok());
    match (holder, duration.map_or(LEASE_DURATION, Duration::from_secs).checked_sub(stood_for)) {
        (Some(holder), _) if holder == us => Move::Renew,
        _ if has_led => Move::Quit,
        (Some(_), Some(left)) if !left.is_zero() => Move::Wait(left),
        _ => Move::Take,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_is_taken_when_it_is_free_or_has_stood_still() {
        let wait = |seconds| Move::Wait(Duration::from_secs(seconds));
        for (name, holder, duration, has_led, stood_for, expected) in [
            ("given up", None, Some(15), false, 0, Move::Take),
            ("given up by another tool", Some(""), Some(15), false, 0, Move::Take),
            ("held", Some("other"), Some(15), false, 14, wait(1)),
            ("run out", Some("other"), Some(15), false, 15, Move::Take),
            ("held for longer by another version", Some("other"), Some(60), false, 15, wait(45)),
            ("an absurd duration", Some("other"), Some(-1), false, 5, wait(10)),
            ("ours after an outage", Some("us"), Some(15), true, 900, Move::Renew),
            ("ours by a write whose answer was lost", Some("us"), Some(15), false, 0, Move::Renew),
            ("taken from us", Some("other"), Some(15), true, 900, Move::Quit),
            ("taken from us and given up", None, Some(15), true, 0, Move::Quit),
        ] {
            let lease = LeaseSpec {
                holder_identity: holder.map(Into::into),
                lease_duration_seconds: duration,
                ..LeaseSpec::default()
            };
            assert_eq!(next(&lease, "us", has_led, Duration::from_secs(stood_for)), expected, "{name}");
        }
    }
}
