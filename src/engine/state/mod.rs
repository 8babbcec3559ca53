//! A run's state, and how to find one's way around it.

mod apply;
mod counters;
mod frame;
mod history;
mod link;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, HashSet, VecDeque},
    ops::{Index, IndexMut},
    sync::Arc,
};

pub use frame::*;
use history::Mark;

use super::fact::{Fact, FrameId, Log, LogError, Origin};
use crate::{
    definition::{Plan, Program, Role, Slot},
    expr::Rendered,
    model::{AttemptId, Data, Name, RunId, RunStatus, TaskLog, TaskStatus, Time},
};

#[derive(Debug)]
pub struct Run {
    pub(super) id: RunId,
    pub(super) origin: Origin,
    pub(super) program: Arc<Program>,
    /// The programs of the `Moved` facts still to be applied.
    pub(super) moves: VecDeque<Arc<Program>>,
    pub(super) created_at: Time,
    /// The time of the latest fact.
    pub(super) now: Time,
    pub(super) frames: Vec<Frame>,
    pub(super) history: Vec<Mark>,
    pub(super) logs: Vec<(FrameId, TaskLog)>,

    /// Tasks that can be undone, by the order in which they ended.
    pub(super) debts: BTreeMap<u32, FrameId>,
    pub(super) undo_params: HashMap<FrameId, Rendered>,
    /// Idempotency keys whose work was undone or is to be redone.
    pub(super) spent_keys: HashSet<u128>,
    pub(super) inbox: VecDeque<Mail>,
    /// The digest of each resume and event that carried an idempotency key.
    pub(super) requests: HashMap<String, String>,
    pub(super) ears: Vec<Ear>,
    pub(super) lock: LockState,
    pub(super) stalled: bool,
    pub(super) forced_by: Option<Name>,
    pub(super) abandoned: Vec<String>,
    pub(super) machines: BTreeSet<FrameId>,
    pub(super) last_state: Option<Name>,

    pub(super) endings: u32,
    pub(super) steps: usize,
    pub(super) data_bytes: usize,
    pub(super) log_bytes: usize,

    /// Frames that may have something to do.
    pub(super) agenda: VecDeque<FrameId>,
    /// Scopes in which nothing may be running any more. The innermost comes first, since it is the newest.
    pub(super) reviews: BinaryHeap<FrameId>,
    /// May hold times that no longer matter.
    pub(super) timers: BinaryHeap<Reverse<(Time, FrameId)>>,
    /// Every frame that is busy or blocked.
    pub(super) waiting: BTreeSet<FrameId>,
    /// Calls that have been offered since effects were last given out.
    pub(super) unsent: Vec<FrameId>,
    /// Whether an event in the inbox may have found a taker.
    pub(super) mail_to_sort: bool,
    /// Whether a shelved call may be able to go.
    pub(super) shelf_to_check: bool,
}

#[derive(Debug)]
pub struct Mail {
    pub event: Name,
    pub data: Data,
}

/// How far one listener has got.
#[derive(Debug, Default)]
pub struct Ear {
    /// How many history entries it has heard or had no use for.
    pub heard: usize,
    pub call: Option<FrameId>,
}

/// Where a run stands with its definition's lock. `turn` counts its tickets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockState {
    Free { turn: u32 },
    Queued { turn: u32, since: Time },
    Held { turn: u32 },
}

impl LockState {
    pub fn turn(self) -> u32 {
        match self {
            Self::Free { turn } | Self::Queued { turn, .. } | Self::Held { turn } => turn,
        }
    }
}

impl Index<FrameId> for Run {
    type Output = Frame;

    fn index(&self, id: FrameId) -> &Frame {
        &self.frames[id.0 as usize]
    }
}

impl IndexMut<FrameId> for Run {
    fn index_mut(&mut self, id: FrameId) -> &mut Frame {
        &mut self.frames[id.0 as usize]
    }
}

impl Run {
    /// A run before its first fact.
    pub(super) fn new(id: RunId, program: Arc<Program>) -> Self {
        let steps = program.plan.steps.len();
        Self {
            id,
            origin: Origin::default(),
            program,
            moves: VecDeque::new(),
            created_at: Time::default(),
            now: Time::default(),
            frames: Vec::with_capacity(steps.min(64)),
            history: Vec::with_capacity(2 * steps.min(64)),
            logs: Vec::new(),
            debts: BTreeMap::new(),
            undo_params: HashMap::new(),
            spent_keys: HashSet::new(),
            inbox: VecDeque::new(),
            requests: HashMap::new(),
            ears: Vec::new(),
            lock: LockState::Free { turn: 0 },
            stalled: false,
            forced_by: None,
            abandoned: Vec::new(),
            machines: BTreeSet::new(),
            last_state: None,
            endings: 0,
            steps: 0,
            data_bytes: 0,
            log_bytes: 0,
            agenda: VecDeque::new(),
            reviews: BinaryHeap::new(),
            timers: BinaryHeap::new(),
            waiting: BTreeSet::new(),
            unsent: Vec::new(),
            mail_to_sort: false,
            shelf_to_check: false,
        }
    }

    /// Rebuilds a run from its log, given a program for each of the log's [`pins`](super::pins).
    pub fn replay(id: RunId, programs: Vec<Arc<Program>>, log: Log) -> Result<Self, LogError> {
        let mut programs = VecDeque::from(programs);
        let (Some(program), [Fact::At(_), Fact::Begun(_), ..]) = (programs.pop_front(), &log.facts[..])
        else {
            return Err(LogError::Misfit("it has no beginning"));
        };
        let mut run = Self { moves: programs, log_bytes: log.bytes, ..Self::new(id, program) };
        for fact in log.facts {
            run.apply(fact)?;
        }
        run.unsent.clear();
        Ok(run)
    }

    pub fn id(&self) -> RunId {
        self.id
    }

    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    pub fn program(&self) -> &Arc<Program> {
        &self.program
    }

    pub fn lock(&self) -> LockState {
        self.lock
    }

    /// The version, status and state: what a list must never show stale.
    pub fn standing(&self) -> (u32, RunStatus, Option<Name>) {
        let live_state = self.machines.iter().find_map(|&machine| self[machine].position().shown.clone());
        (self.program.pins.version, self.status(), live_state.or_else(|| self.last_state.clone()))
    }

    /// When it ended, if it has.
    pub fn finished_at(&self) -> Option<Time> {
        self.root().has_ended().then_some(self.root().since)
    }

    /// The length of its log.
    pub fn log_bytes(&self) -> usize {
        self.log_bytes
    }

    /// About how much memory it takes.
    pub fn footprint(&self) -> usize {
        size_of::<Self>()
            + self.frames.capacity() * size_of::<Frame>()
            + self.history.capacity() * size_of::<Mark>()
            + 3 * self.log_bytes
    }

    pub fn status(&self) -> RunStatus {
        let root = self.root();
        match root.ended().map(|ending| ending.status) {
            Some(TaskStatus::Success) => RunStatus::Success,
            Some(TaskStatus::Failure) => RunStatus::Failure,
            Some(_) => RunStatus::Cancelled,
            None if !root.has_begun() || matches!(self.lock, LockState::Queued { .. }) => RunStatus::Queued,
            None if self.stalled => RunStatus::Blocked,
            None => RunStatus::Running,
        }
    }

    /// Whether it has ended and its listeners have caught up.
    pub fn is_settled(&self) -> bool {
        self.root().has_ended() && self.ears.iter().all(|ear| self.has_caught_up(ear))
    }

    /// When time alone will next change it.
    pub fn next_wake(&mut self) -> Option<Time> {
        while let Some(&Reverse((at, frame))) = self.timers.peek() {
            if self[frame].wake_at() == Some(at) {
                return Some(at);
            }
            self.timers.pop();
        }
        None
    }

    /// The components whose arrival would move it on, or `None` when a call of its is out and it
    /// must stay in memory.
    pub fn needs(&self) -> Option<Vec<Name>> {
        let held_back = self.awaits_listener();
        let mut needs = BTreeSet::new();
        for frame in self.waiting.iter().map(|&id| &self[id]) {
            match frame.phase {
                Phase::Calling(Delivery::Shelved) if held_back && !frame.is_listener() => {}
                Phase::Calling(Delivery::Shelved) => needs.extend(frame.step.component.clone()),
                Phase::Calling(_) => return None,
                _ => {}
            }
        }
        Some(needs.into_iter().collect())
    }

    /// Whether one of its calls waits for something to serve it.
    pub fn has_shelved_call(&self) -> bool {
        self.waiting.iter().any(|&id| self[id].phase == Phase::Calling(Delivery::Shelved))
    }

    /// Whether this attempt's outcome is still wanted.
    pub fn awaits(&self, attempt: AttemptId) -> bool {
        self.calling(attempt).is_some()
    }

    /// Whether this attempt is on its way to a component, or with one.
    pub fn has_out(&self, attempt: AttemptId) -> bool {
        self.calling(attempt).is_some_and(|(_, delivery)| delivery != Delivery::Shelved)
    }

    /// The names of the secrets in an attempt's parameters.
    pub fn secrets_of(&self, attempt: AttemptId) -> impl Iterator<Item = &Name> {
        self.calling(attempt).into_iter().flat_map(|(id, _)| &self[id].params.secrets).map(|hole| &hole.name)
    }

    pub(super) fn calling(&self, attempt: AttemptId) -> Option<(FrameId, Delivery)> {
        let frame = self.frames.get(attempt.frame as usize)?;
        match frame.phase {
            Phase::Calling(delivery) if frame.attempts == attempt.attempt => {
                Some((FrameId(attempt.frame), delivery))
            }
            _ => None,
        }
    }

    pub(super) fn attempt_id(&self, id: FrameId) -> AttemptId {
        AttemptId { run: self.id, frame: id.0, attempt: self[id].attempts }
    }

    pub(super) fn has_caught_up(&self, ear: &Ear) -> bool {
        ear.call.is_none() && ear.heard == self.history.len()
    }

    /// Whether a `sync` listener has yet to hear something.
    pub(super) fn awaits_listener(&self) -> bool {
        self.plan()
            .listeners
            .iter()
            .zip(&self.ears)
            .any(|(listener, ear)| listener.sync && !self.has_caught_up(ear))
    }

    pub(super) fn plan(&self) -> &Arc<Plan> {
        &self.program.plan
    }

    pub(super) fn root(&self) -> &Frame {
        &self[FrameId::ROOT]
    }

    /// The pipeline that a frame belongs to.
    pub(super) fn pipeline_of(&self, id: FrameId) -> &Pipeline {
        self[self[id].scope].pipeline()
    }

    pub(super) fn pipeline_of_mut(&mut self, id: FrameId) -> &mut Pipeline {
        let scope = self[id].scope;
        self[scope].pipeline_mut()
    }

    /// The current frame of a step, in the pipeline that `near` belongs to.
    pub(super) fn latest(&self, near: FrameId, slot: Slot) -> Option<FrameId> {
        self.pipeline_of(near).latest[slot].filter(|&id| !self[id].retired)
    }

    /// A frame and all above it, innermost first.
    pub(super) fn lineage(&self, id: FrameId) -> impl Iterator<Item = FrameId> {
        std::iter::successors(Some(id), |&id| self[id].parent)
    }

    pub(super) fn is_within(&self, id: FrameId, ancestor: FrameId) -> bool {
        self.lineage(id).any(|above| above == ancestor)
    }

    /// The status of a step, also when it has no frame.
    pub(super) fn status_of(&self, scope: FrameId, slot: Slot) -> TaskStatus {
        if let Some(id) = self.latest(scope, slot) {
            return self[id].status();
        }
        let steps = &self[scope].step.plan.steps;
        if steps[slot].role == Role::Finally {
            return if self[scope].has_ended() { TaskStatus::Omitted } else { TaskStatus::Init };
        }
        let mut holders = std::iter::successors(steps[slot].parent, |&above| steps[above].parent);
        let holder = holders.find_map(|above| self.latest(scope, above)).unwrap_or(scope);
        if self[holder].phase.is_decided() { TaskStatus::Omitted } else { TaskStatus::Init }
    }

    /// A frame's path, such as `each[3].check`. A scope has that of its pipeline; the root's is empty.
    pub(super) fn path(&self, id: FrameId) -> String {
        let frame = &self[id];
        match (frame.link, frame.parent) {
            (Link::Nested(None), Some(parent)) => self.path(parent),
            (Link::Nested(Some(index)), Some(parent)) => format!("{}[{index}]", self.path(parent)),
            (Link::Hook(stage, _), Some(parent)) => format!("{}:{}", self.path(parent), <&str>::from(stage)),
            (Link::Root, _) => String::new(),
            _ if frame.step.role == Role::Scope => self.path(frame.scope),
            _ => self.path_in(frame.scope, &frame.step.name),
        }
    }

    pub(super) fn path_in(&self, scope: FrameId, name: &str) -> String {
        if scope == FrameId::ROOT { name.to_owned() } else { format!("{}.{name}", self.path(scope)) }
    }

    /// The pipeline and the step that a task's path names.
    pub(super) fn locate(&self, path: &str) -> Option<(FrameId, Slot)> {
        let (mut scope, mut rest) = (FrameId::ROOT, path);
        loop {
            let plan = &self[scope].step.plan;
            if let Some(&slot) = plan.slots.get(rest) {
                return plan.steps[slot].role.is_task().then_some((scope, slot));
            }
            let (segment, below) = rest.split_once('.')?;
            let (name, index) = match segment.strip_suffix(']').and_then(|segment| segment.split_once('[')) {
                Some((name, index)) => (name, Some(index.parse::<usize>().ok()?)),
                None => (segment, None),
            };
            let holder = &self[self.latest(scope, *plan.slots.get(name)?)?];
            scope = match (&holder.inner, index) {
                (Inner::Loop(passes), Some(index)) => (*passes.by_index.get(index)?)?,
                (_, None) => {
                    *holder.children.iter().find(|&&child| self[child].link == Link::Nested(None))?
                }
                (_, Some(_)) => return None,
            };
            rest = below;
        }
    }
}
