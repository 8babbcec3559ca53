//! Which workers of the cluster serve which components, as their lenders have told an owner.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    Io, Outbox,
    protocol::{LinkId, Listing, WorkerKey},
};
use crate::{
    model::{Name, Registration},
    runtime::core::HashMap,
};

/// What a step needs to know of a component that workers serve.
#[derive(Clone, Debug, PartialEq)]
pub struct Availability {
    /// That of one of its workers.
    pub registration: Option<Arc<Registration>>,
    pub wants_vars: bool,
    /// Calls are recorded as waiting for it, so the next will have to wait too.
    pub has_backlog: bool,
}

/// A worker, by the link to its lender.
pub type WorkerAt = (LinkId, WorkerKey);

#[derive(Default)]
pub struct Services {
    workers: BTreeMap<WorkerAt, Listing>,
    /// The workers that take each component's tasks. They are sorted by id, which all nodes agree on.
    takers: HashMap<Name, BTreeMap<(String, WorkerAt), Arc<Registration>>>,
    /// How many calls of each component are recorded as waiting.
    backlogs: HashMap<Name, usize>,
}

impl Services {
    pub fn workers(&self) -> impl Iterator<Item = (WorkerAt, &Listing)> {
        self.workers.iter().map(|(&at, listing)| (at, listing))
    }

    pub fn set_busy(&mut self, at: WorkerAt, busy: u32) {
        if let Some(listing) = self.workers.get_mut(&at) {
            listing.worker.busy = busy;
        }
    }

    pub fn is_served(&self, component: &Name) -> bool {
        self.takers.contains_key(component)
    }

    pub fn is_served_by(&self, component: &Name, link: LinkId) -> bool {
        self.takers.get(component).is_some_and(|takers| takers.keys().any(|(_, (via, _))| *via == link))
    }

    pub fn preferred(&self, component: &Name, affinity: u64) -> Option<WorkerAt> {
        let takers = self.takers.get(component)?;
        takers.keys().nth((affinity % takers.len() as u64) as usize).map(|(_, at)| *at)
    }

    pub fn registration(&self, at: WorkerAt, component: &Name) -> Option<&Arc<Registration>> {
        self.workers.get(&at)?.registrations.iter().find(|each| each.name == *component)
    }

    /// Replaces what is known of a worker, and gives the components that it took tasks of before.
    pub fn update(&mut self, at: WorkerAt, listing: Option<Listing>, out: &mut Outbox) -> Vec<Name> {
        let former = self.workers.remove(&at).map(|listing| listing.worker);
        for (component, id) in former.iter().flat_map(|it| it.components.iter().map(|name| (name, &it.id))) {
            let Some(takers) = self.takers.get_mut(component) else { continue };
            takers.remove(&(id.clone(), at));
            if takers.is_empty() {
                self.takers.remove(component);
            }
        }
        if let Some(Listing { worker, registrations }) = listing.as_ref().filter(|it| !it.worker.draining) {
            for registration in registrations {
                let takers = self.takers.entry(registration.name.clone()).or_default();
                takers.insert((worker.id.clone(), at), registration.clone());
                self.publish(&registration.name, out);
            }
        }
        self.workers.extend(listing.map(|listing| (at, listing)));
        let former = former.map_or_else(Vec::new, |worker| worker.components);
        former.iter().for_each(|component| self.publish(component, out));
        former
    }

    pub fn count_waiting(&mut self, component: &Name, change: isize, out: &mut Outbox) {
        let backlog = self.backlogs.entry(component.clone()).or_default();
        let was_empty = *backlog == 0;
        *backlog = backlog.saturating_add_signed(change);
        if *backlog == 0 {
            self.backlogs.remove(component);
        } else if !was_empty {
            return;
        }
        self.publish(component, out);
    }

    fn publish(&self, component: &Name, out: &mut Outbox) {
        let availability = self.takers.get(component).map(|takers| Availability {
            registration: takers.values().next().cloned(),
            wants_vars: takers.values().any(|registration| registration.vars),
            has_backlog: self.backlogs.contains_key(component),
        });
        out.io.push(Io::Availability(component.clone(), availability));
    }
}
