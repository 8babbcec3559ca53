//! What users ask of a run. Each request is checked in full before its first fact is recorded.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    Stepper,
    machine::{find_state, first_state},
};
use crate::{
    builtins::PauseParams,
    definition::Program,
    engine::{
        Action, Context, Request,
        fact::{Ending, Fact, FrameId, Origin},
        names::{Dice, Names},
        state::{Phase, Run},
    },
    model::{
        Cancel, Code, Failure, Map, Name, Outcome, OutcomeStatus, Result, Resume, RunStatus, TaskStatus,
        Value, json, json::Weight,
    },
};

/// Checks what a run is to start from, and adds what is evaluated once: its lock key and first state.
pub(super) fn complete_origin(blank: &Run, mut origin: Origin, cx: Context<'_>) -> Result<Origin> {
    let plan = blank.plan();
    origin.pins = blank.program.pins.clone();
    if let Some(schema) = &plan.input {
        schema
            .check(&origin.input)
            .map_err(|misfit| Code::InvalidInput.because(format!("the input: {misfit}")))?;
    }
    let machine = blank.first_machine().map(|(_, machine)| machine);
    if let Some(state) = &origin.state {
        let refuse = |why: String| Code::InvalidRequest.because(why);
        let machine = machine.ok_or_else(|| refuse(format!("{} has no states to start in", plan.name)))?;
        origin.state = Some(machine.states[find_state(machine, state).map_err(refuse)?].name.clone());
    }
    let mapped = machine.filter(|machine| machine.mapper.is_some() && origin.state.is_none());
    if plan.lock.is_none() && mapped.is_none() {
        return Ok(origin);
    }

    let mut sketch = Run::new(blank.id, blank.program.clone());
    sketch.apply(Fact::Begun(Box::new(origin.clone()))).expect("every run can begin");
    let dice = Dice::new(!cx.seed);
    let names = Names::new(&sketch, FrameId::ROOT, cx.now, &dice);
    let refuse =
        |what: &str, failure: Failure| Code::InvalidInput.because(format!("{what}: {}", failure.message));
    if let Some(machine) = mapped {
        let state = first_state(machine, &names).map_err(|failure| refuse("the first node", failure))?;
        origin.state = Some(machine.states[state].name.clone());
    }
    if let Some(lock) = &plan.lock {
        let rendered = lock.key.render(&names).map_err(|failure| refuse("the lock's key", failure))?;
        match rendered.values.get("key") {
            None | Some(Value::Null) => return Err(Code::InvalidInput.because("the lock's key is null")),
            Some(key) => origin.lock = Some(json::as_text(key).into_owned()),
        }
    }
    Ok(origin)
}

impl Stepper<'_> {
    pub(super) fn request(&mut self, Request { action, by, key, move_to }: Request) -> Result<()> {
        if let Some((key, digest)) =
            key.as_ref().and_then(|key| Some((key, self.run.requests.get(&key.key)?)))
        {
            return match *digest == key.digest {
                true => Ok(()),
                false => Err(Code::IdempotencyConflict
                    .because(format!("the key {:?} was used for another request", key.key))),
            };
        }
        if let Some(program) = &move_to {
            self.run.program.same_shape(program).map_err(|difference| {
                Code::InvalidRequest
                    .because(format!("the run cannot move to version {}: {difference}", program.pins.version))
            })?;
        }
        match action {
            Action::Resume(resume) => self.resume(&resume, true, move_to, by),
            Action::ResumeInBulk(resume) => self.resume(&resume, false, move_to, by),
            Action::Event(event) => self.check_room(&event.data).and_then(|()| self.receive(event, by)),
            Action::Cancel(cancel) => self.cancel(cancel, by),
            Action::Retry(retry) => {
                self.check_room(&retry.data).and_then(|()| self.reopen_run(&retry, move_to, by))
            }
            Action::Resolve { path, outcome } => self.resolve(&path, *outcome, by),
        }?;
        if let Some(key) = key {
            self.record(Fact::Requested(key));
        }
        Ok(())
    }

    pub(super) fn require_unfinished(&self) -> Result<()> {
        match self.run.status() {
            status if status.has_ended() => {
                Err(Code::RunEnded.because(format!("the run has ended: it is {status}")))
            }
            _ => Ok(()),
        }
    }

    fn check_room(&self, data: &Map) -> Result<()> {
        let (total, limit) = (self.run.data_bytes + Weight::of_map(data).bytes, self.cx.limits.run_bytes);
        if total > limit && !data.is_empty() {
            let excess = format!(
                "the run's workbench and outputs would take {total} bytes, past the limit of {limit}"
            );
            return Err(Code::LimitExceeded.because(excess));
        }
        Ok(())
    }

    pub(super) fn move_to(&mut self, program: Option<Arc<Program>>) {
        if let Some(program) = program.filter(|program| program.pins != self.run.program.pins) {
            let pins = program.pins.clone();
            self.run.moves.push_back(program);
            self.record(Fact::Moved(pins));
        }
    }

    /// The frame of a task that has been reached, or of a hook or a listener that is waiting.
    fn find_task(&self, path: &str) -> Result<Option<FrameId>> {
        if let Some((scope, slot)) = self.run.locate(path) {
            return Ok(self.run.latest(scope, slot));
        }
        let unlisted =
            self.run.waiting.iter().copied().find(|&id| !path.is_empty() && self.run.path(id) == path);
        unlisted.map(Some).ok_or_else(|| Code::NotFound.because(format!("the run has no task {path:?}")))
    }

    fn resume(
        &mut self,
        resume: &Resume,
        releases_pauses: bool,
        move_to: Option<Arc<Program>>,
        by: Name,
    ) -> Result<()> {
        self.require_unfinished()?;
        self.check_room(&resume.data)?;
        let touched = self.touched_by_resume(resume.task.as_deref(), releases_pauses)?;
        let (pauses, others): (Vec<_>, Vec<_>) = touched.iter().partition(|&&id| self.run[id].is_pausing());
        if pauses.len() > 1 {
            let paths: Vec<_> = pauses.iter().take(10).map(|&id| self.run.path(id)).collect();
            let detail = format!(
                "a resume would release {} pauses ({}); name one with `task`",
                pauses.len(),
                paths.join(", ")
            );
            return Err(Code::AmbiguousResume.because(detail));
        }
        pauses.iter().try_for_each(|&id| self.check_pause_data(id, &resume.data))?;

        let moved = move_to.is_some();
        self.move_to(move_to);
        self.record(Fact::Resumed { by: Some(by) });
        let workbenches: BTreeSet<_> =
            others.iter().filter(|&&id| !self.run[id].is_listener()).map(|&id| self.run[id].scope).collect();
        for scope in workbenches {
            self.merge(scope, &resume.data);
        }
        for id in others {
            if moved {
                self.mend_undo(id);
            }
            self.start_nested_afresh(id);
            self.record(Fact::Released(id));
        }
        for id in pauses {
            self.conclude(id, Ending::success(Some(resume.data.clone())));
        }
        Ok(())
    }

    fn touched_by_resume(&self, path: Option<&str>, releases_pauses: bool) -> Result<Vec<FrameId>> {
        let run = &*self.run;
        let named = path.map(|path| self.find_task(path)).transpose()?;
        let is_touched = |&id: &FrameId| {
            let frame = &run[id];
            let awaits_event =
                || PauseParams::read(&frame.params.values).is_ok_and(|pause| pause.event.is_some());
            let unasked = !frame.is_pausing() || (releases_pauses && !awaits_event());
            frame.phase.is_blocked()
                && !frame.is_awaiting()
                && named.is_none_or(|named| named.is_some_and(|named| run.is_within(id, named)))
                && (unasked || named == Some(Some(id)))
        };
        let touched: Vec<_> = run.waiting.iter().copied().filter(is_touched).collect();
        if touched.is_empty() {
            return Err(Code::NotBlocked.because(match path {
                Some(path) => format!("the task {path} is not waiting for a resume"),
                None if run.root().blocked > 0 => {
                    "the run waits only for an event, or for a resume that names its task".to_owned()
                }
                None => format!("no task is blocked: the run is {}", run.status()),
            }));
        }
        Ok(touched)
    }

    fn cancel(&mut self, Cancel { reason, force }: Cancel, by: Name) -> Result<()> {
        if self.run.status() == RunStatus::Cancelled {
            return Ok(());
        }
        self.require_unfinished()?;
        if !self.run.root().phase.is_decided() {
            let ending =
                Ending { status: TaskStatus::Cancelled, reason, by: Some(by.clone()), ..Ending::default() };
            self.conclude(FrameId::ROOT, ending);
        }
        if force && !self.run.root().has_ended() {
            self.force(by);
        }
        Ok(())
    }

    fn resolve(&mut self, path: &str, outcome: Outcome, by: Name) -> Result<()> {
        self.require_unfinished()?;
        let refuse = |why: &str| Code::NotResolvable.because(format!("the task {path} {why}"));
        let id = self.find_task(path)?.ok_or_else(|| refuse("has not been reached"))?;
        let frame = &self.run[id];
        match (&frame.phase, outcome.status) {
            (Phase::Ended, _) => return Err(refuse(&format!("has ended: it is {}", frame.status()))),
            (Phase::Init, _) if !frame.has_begun() => return Err(refuse("has not been reached")),
            (Phase::Closing, _) => return Err(refuse("has its outcome, and is cleaning up")),
            _ if frame.step.role == crate::definition::Role::Scope => {
                return Err(refuse("waits for an event"));
            }
            (_, OutcomeStatus::Blocked) if frame.live > 0 => {
                return Err(refuse("has work under way, and cannot be blocked"));
            }
            (_, OutcomeStatus::Success) => self.check_pause_data(id, &outcome.output)?,
            _ => {}
        }
        self.rouse();
        self.give_up_attempt(id);
        self.answer(id, outcome, Some(by));
        Ok(())
    }
}
