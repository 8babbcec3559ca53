//! Schedules.

use super::{Caller, Service, check_name, paging};
use crate::{
    catalogue::schedule::{ScheduleEntry, Scheduled},
    model::{Code, Error, Page, Paging, ReplyKind, Result, Role, Schedule, ScheduleSpec, Tenants, json},
};

impl Service {
    pub async fn put_schedule(
        &self,
        caller: &Caller,
        name: &str,
        spec: ScheduleSpec,
    ) -> Result<(Schedule, ReplyKind)> {
        caller.require(Role::Admin)?;
        check_name("schedule", name)?;
        self.check_depth("input", &spec.input)?;
        Scheduled::check(&spec, self.now()).map_err(|why| Code::InvalidRequest.because(why))?;
        let catalogue = self.current_catalogue().await?;
        Scheduled::check_ambiguity(&spec, catalogue.schedule(name).as_deref())
            .map_err(|why| Code::InvalidRequest.because(why))?;
        let (_, program) = catalogue.program(&spec.pipeline, None).await?;
        if let Some(marked) = program.plan.sensitive.find(&spec.input).first() {
            return Err(Code::InvalidRequest.because(format!(
                "{} marks `{}` as sensitive, and a schedule's input is stored and shown in the clear; use a secret",
                spec.pipeline, json::excerpt(&marked.key)
            )));
        }
        if let Some(Tenants::Pipeline(source)) = &spec.tenants {
            catalogue.program(&source.pipeline, None).await?;
        }
        let existed = catalogue
            .change_schedule(name, |former| Some(ScheduleEntry::new(spec.clone(), former, self.now())))
            .await?;
        Ok((self.schedule(caller, name).await?, if existed { ReplyKind::Done } else { ReplyKind::Created }))
    }

    pub async fn schedule(&self, caller: &Caller, name: &str) -> Result<Schedule> {
        caller.require(Role::Viewer)?;
        let scheduled =
            self.current_catalogue().await?.schedule(name).ok_or_else(|| no_such_schedule(name))?;
        self.runtime.describe_schedule(&scheduled).await
    }

    pub async fn schedules(&self, caller: &Caller, paging: Paging) -> Result<Page<Schedule>> {
        caller.require(Role::Viewer)?;
        let all = self.current_catalogue().await?.schedules();
        let Page { items, next } =
            paging::descending(all, &paging, |it| format!("{}{}", it.entry.created_at, it.name))?;
        Ok(Page { items: items.iter().map(|scheduled| scheduled.outline(self.now())).collect(), next })
    }

    /// Its runs go on, and its series keep their ticks should it come back.
    pub async fn delete_schedule(&self, caller: &Caller, name: &str) -> Result<()> {
        caller.require(Role::Admin)?;
        if self.catalogue().change_schedule(name, |_| None).await? {
            Ok(())
        } else {
            Err(no_such_schedule(name))
        }
    }

    pub async fn pause_schedule(&self, caller: &Caller, name: &str) -> Result<Schedule> {
        self.steer_schedule(caller, name, |entry| entry.paused = true).await
    }

    pub async fn resume_schedule(&self, caller: &Caller, name: &str) -> Result<Schedule> {
        let resume = |entry: &mut ScheduleEntry| {
            if std::mem::take(&mut entry.paused) {
                entry.timed_from = self.now();
            }
        };
        self.steer_schedule(caller, name, resume).await
    }

    pub async fn trigger_schedule(&self, caller: &Caller, name: &str) -> Result<Schedule> {
        self.steer_schedule(caller, name, |entry| entry.triggered_at = Some(self.now())).await
    }

    async fn steer_schedule(
        &self,
        caller: &Caller,
        name: &str,
        steer: impl Fn(&mut ScheduleEntry),
    ) -> Result<Schedule> {
        caller.require(Role::Admin)?;
        let change = |former: Option<&ScheduleEntry>| {
            let mut entry = former?.clone();
            steer(&mut entry);
            Some(entry)
        };
        self.catalogue().change_schedule(name, change).await?;
        self.schedule(caller, name).await
    }
}

fn no_such_schedule(name: &str) -> Error {
    Code::NotFound.because(format!("there is no schedule {:?}", json::excerpt(name)))
}
