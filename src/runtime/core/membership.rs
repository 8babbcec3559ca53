//! Who may join the cluster, and when a silent node's runs may be taken from it.

use std::time::Duration;

use super::Uptime;
use crate::store::{LeaseId, Member, NodeAddress};

const LONGEST_RENEWAL_INTERVAL: Duration = Duration::from_millis(500);
/// A live node renews at least twice in this time.
const PRESUMED_DEAD_AFTER: Duration = Duration::from_millis(1200);
/// Longer than a renewal can hang on a dead connection.
const LONGEST_RECOVERY: Duration = Duration::from_secs(4);

pub fn renewal_interval(ttl: Duration) -> Duration {
    LONGEST_RENEWAL_INTERVAL.min(ttl / 4)
}

/// What a node that wants to join should do about the leases that exist.
#[derive(Debug, PartialEq, Eq)]
pub enum Admission {
    /// Join, after revoking the leases that an earlier process at this address left.
    Granted {
        predecessors: Vec<LeaseId>,
    },
    /// A lease with this address was renewed a moment ago. Either its node has just died, or it is a clone.
    Undecided,
    Refused(String),
}

/// `undecided_for` is how long the answer has been `Undecided`.
pub fn admit(me: &NodeAddress, members: &[Member], undecided_for: Duration) -> Admission {
    let is_renewing = |member: &&Member| member.silent_for < PRESUMED_DEAD_AFTER && !member.has_expired;
    let shares_socket = |other: &NodeAddress| (&other.host, &other.listen) == (&me.host, &me.listen);
    let is_proven_alive = undecided_for > 2 * PRESUMED_DEAD_AFTER;
    for Member { address: other, .. } in members.iter().filter(is_renewing) {
        let conflict = conflict(me, other);
        match conflict {
            Some(why) if is_proven_alive => return Admission::Refused(why),
            _ if !is_proven_alive && (conflict.is_some() || shares_socket(other)) => {
                return Admission::Undecided;
            }
            _ => {}
        }
    }
    let is_predecessor = |member: &&Member| shares_socket(&member.address) && !is_renewing(member);
    Admission::Granted { predecessors: members.iter().filter(is_predecessor).map(|it| it.lease).collect() }
}

fn conflict(me: &NodeAddress, other: &NodeAddress) -> Option<String> {
    let NodeAddress { host, advertise, .. } = other;
    if *advertise == me.advertise {
        Some(format!(
            "a live node on {host} has the address {advertise} too; give each its own WEIR_ADVERTISE"
        ))
    } else if have_different_keys(me, other) {
        Some(format!(
            "the live node at {advertise} has another secret key; WEIR_SECRET_KEY must be the same on all"
        ))
    } else {
        None
    }
}

fn have_different_keys(me: &NodeAddress, other: &NodeAddress) -> bool {
    me.key.as_ref().zip(other.key.as_ref()).is_some_and(|(mine, theirs)| mine != theirs)
}

/// Decides when an expired lease may be revoked.
///
/// After the database was away every lease has expired, and the first node back must not take the runs of
/// all the others. So a node judges only once it has been in touch for long enough for them to be too.
pub struct TakeoverPolicy {
    ttl: Duration,
    in_touch_since: Uptime,
    renewed_at: Uptime,
}

impl TakeoverPolicy {
    pub fn new(ttl: Duration, now: Uptime) -> Self {
        Self { ttl, in_touch_since: now, renewed_at: now }
    }

    /// Takes in a renewal of this node's own lease, and gives the leases to revoke.
    pub fn renewed(&mut self, members: &[Member], now: Uptime) -> Vec<LeaseId> {
        if now > self.renewed_at + self.ttl / 2 {
            self.in_touch_since = now;
        }
        self.renewed_at = now;
        let may_judge = now >= self.in_touch_since + self.ttl.min(LONGEST_RECOVERY);
        members.iter().filter(|member| may_judge && member.has_expired).map(|member| member.lease).collect()
    }
}

#[cfg(test)]
mod tests {
    use uuid::Uuid;

    use super::*;

    const LEASE: LeaseId = LeaseId(Uuid::max());
    const LONG: Duration = Duration::from_secs(3);

    fn address(host: &str, advertise: &str, key: Option<&str>) -> NodeAddress {
        NodeAddress {
            host: host.into(),
            listen: ":8470".into(),
            advertise: advertise.into(),
            key: key.map(Into::into),
        }
    }

    fn member(address: NodeAddress, silent_seconds: u64) -> [Member; 1] {
        let (silent_for, has_expired) = (Duration::from_secs(silent_seconds), silent_seconds > 10);
        [Member { lease: LEASE, address, silent_for, has_expired }]
    }

    #[test]
    fn a_restart_replaces_its_predecessor_and_a_clone_replaces_nobody() {
        let me = address("a", "http://a", None);
        let granted = |predecessors| Admission::Granted { predecessors };
        assert_eq!(admit(&me, &member(me.clone(), 2), Duration::ZERO), granted(vec![LEASE]));
        assert_eq!(admit(&me, &member(me.clone(), 0), Duration::ZERO), Admission::Undecided);
        assert!(
            matches!(admit(&me, &member(me.clone(), 0), LONG), Admission::Refused(why) if why.contains("ADVERTISE"))
        );
        assert_eq!(admit(&me, &member(address("a", "http://b", None), 0), LONG), granted(vec![]));
        assert_eq!(admit(&me, &member(address("b", "http://a", None), 2), LONG), granted(vec![]));
    }

    #[test]
    fn a_node_with_another_key_is_refused_and_one_with_none_is_not() {
        let others = member(address("b", "http://b", Some("one")), 0);
        let is_refused =
            |key| matches!(admit(&address("a", "http://a", key), &others, LONG), Admission::Refused(_));
        assert_eq!([Some("one"), Some("two"), None].map(is_refused), [false, true, false]);
    }

    #[test]
    fn the_first_node_back_after_an_outage_waits_for_the_others() {
        let (mut policy, expired) = (
            TakeoverPolicy::new(Duration::from_secs(10), Duration::ZERO),
            member(address("b", "b", None), 60),
        );
        let revokes =
            [1, 3, 5, 60, 62, 64].map(|at| !policy.renewed(&expired, Duration::from_secs(at)).is_empty());
        assert_eq!(revokes, [false, false, true, false, false, true]);
    }
}
