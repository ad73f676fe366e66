//! Running a query, and telling what a failure means.

use std::pin::pin;

use futures_util::TryStreamExt;
use futures_util::future::{TryFutureExt, try_join3};
use serde_json::Value;
use tokio_postgres::error::{DbError, SqlState};
use tokio_postgres::types::Type;

use super::plan::Plan;
use super::{Connection, Failure, Remedy, refusal};
use crate::error::{explain, parameter_in};
use crate::query::Parameter;
use crate::result::{Rows, Unreadable};
use crate::{ErrorKind, Query};

/// Fewer than the 1,664 columns that a row can have.
const SPELLED_AT_ONCE: usize = 1000;

pub(crate) struct Request<'a> {
    pub query: &'a Query,
    /// One for each parameter.
    pub values: Vec<&'a Value>,
    pub max_result_bytes: usize,
    pub read_only: bool,
}

/// How far a statement had come when it failed.
enum Stop {
    /// The server had not confirmed its parameters.
    Starting(tokio_postgres::Error),
    Running(tokio_postgres::Error),
    Reading(Unreadable),
}

impl Connection {
    pub async fn run(&mut self, request: &Request<'_>) -> Result<Value, Failure> {
        // A plan that has just been made is not to blame for anything.
        let (plan, if_outdated) = match self.remembered_plan(request.query) {
            Some(plan) => (plan, Remedy::Replan),
            None => (Box::pin(self.describe(request.query)).await?, Remedy::Report),
        };
        self.allowance.renew(request.max_result_bytes);
        let outcome = match request.query.bind(&request.values, &plan.types) {
            Ok(parameters) => (self.result(request, &plan, parameters).await)
                .map_err(|stop| self.diagnose(stop, request, if_outdated)),
            Err(error) => Err(Failure { error, remedy: if_outdated }),
        };
        if let Err(Failure { remedy: Remedy::Replan, .. }) = outcome {
            self.forget_plan(request.query);
        }
        outcome
    }

    async fn result(
        &self,
        request: &Request<'_>,
        plan: &Plan,
        parameters: Vec<Parameter<'_>>,
    ) -> Result<Value, Stop> {
        let mut rows = Rows::new(request.max_result_bytes);
        let fetch = self.fetch(request.query, plan, parameters, &mut rows);
        let affected = if request.read_only {
            // The driver sends requests as they are first polled, so these share a round trip,
            // and the rollback is on its way even if `fetch` fails.
            let begin = self.client.batch_execute("BEGIN READ ONLY").map_err(Stop::Starting);
            let end = self.client.batch_execute("ROLLBACK").map_err(Stop::Running);
            try_join3(begin, fetch, end).await?.1
        } else {
            fetch.await?
        };
        if rows.has_unspelled() {
            let spelled = Box::pin(self.spell(&mut rows)).await;
            spelled.map_err(|error| Stop::Reading(Unreadable::Invalid(explain(&error))))?;
        }
        rows.finish(affected).map_err(Stop::Reading)
    }

    /// Gives the number of rows that the statement affected.
    async fn fetch(
        &self,
        query: &Query,
        plan: &Plan,
        parameters: Vec<Parameter<'_>>,
        rows: &mut Rows,
    ) -> Result<u64, Stop> {
        let started = match &plan.statement {
            Some(statement) => self.client.query_raw(statement, parameters).await,
            None => {
                let typed: Vec<_> =
                    parameters.into_iter().zip(plan.types.iter().cloned()).collect();
                self.client.query_typed_raw(query.sql(), typed).await
            }
        };
        let mut stream = pin!(started.map_err(Stop::Starting)?);
        while let Some(row) = stream.try_next().await.map_err(Stop::Running)? {
            rows.push(row).map_err(Stop::Reading)?;
        }
        Ok(stream.rows_affected().unwrap_or(0))
    }

    /// Sends the values whose binary form we cannot read back to the server, for their text.
    async fn spell(&self, rows: &mut Rows) -> Result<(), tokio_postgres::Error> {
        for values in rows.unspelled().chunks(SPELLED_AT_ONCE) {
            let texts: Vec<_> = (1..=values.len()).map(|n| format!("concat(${n})")).collect();
            let typed =
                |(type_, raw): &(Type, Vec<u8>)| (Parameter::Binary(raw.clone()), type_.clone());
            let typed: Vec<_> = values.iter().map(typed).collect();
            let sql = format!("SELECT {}", texts.join(", "));
            let mut answer = pin!(self.client.query_typed_raw(&sql, typed).await?);
            while let Some(row) = answer.try_next().await? {
                for (index, value) in values.iter().enumerate() {
                    rows.spell(value.clone(), row.try_get(index)?);
                }
            }
        }
        Ok(())
    }

    fn diagnose(&self, stop: Stop, request: &Request, if_outdated: Remedy) -> Failure {
        let caveat = if request.read_only { "" } else { "; the statement may have taken effect" };
        let failure = |kind: ErrorKind, cause: &str, remedy| Failure {
            error: kind.because(format!("{cause}{caveat}")),
            remedy,
        };
        let stop =
            if self.allowance.is_spent() { Stop::Reading(Unreadable::TooLarge) } else { stop };
        match stop {
            Stop::Reading(Unreadable::TooLarge) => {
                let limit = request.max_result_bytes;
                let cause =
                    format!("the result is over {limit} bytes: select fewer rows or columns");
                failure(ErrorKind::TooLarge, &cause, Remedy::Discard)
            }
            Stop::Reading(Unreadable::Invalid(cause)) => {
                let cause = format!("cannot read the result: {cause}");
                failure(ErrorKind::OutcomeUnknown, &cause, Remedy::Discard)
            }
            Stop::Starting(ref error) if let Some(answer) = self.refusal_to_start(error) => {
                refused_to_start(error, answer, request.query, if_outdated)
            }
            Stop::Starting(error) if request.read_only || ended_while_idle(&error) => {
                Failure::of(ErrorKind::Unavailable, &error, Remedy::Reconnect)
            }
            Stop::Running(error) if refusal(&error).is_some() => {
                Failure::of(ErrorKind::Rejected, &error, Remedy::Report)
            }
            Stop::Starting(error) | Stop::Running(error) => {
                let cause = format!("the answer was lost ({})", explain(&error));
                failure(ErrorKind::OutcomeUnknown, &cause, Remedy::Discard)
            }
        }
    }

    /// With prepared statements off, an error that names one comes from the driver looking up the
    /// type of a new column, after the statement has run.
    fn refusal_to_start<'e>(&self, error: &'e tokio_postgres::Error) -> Option<&'e DbError> {
        let named = [SqlState::UNDEFINED_PSTATEMENT, SqlState::DUPLICATE_PSTATEMENT];
        let unprepared = self.server.config.disable_prepared_statements;
        refusal(error).filter(|answer| !(unprepared && named.contains(answer.code())))
    }
}

/// Nothing has run. Classes 0A, 26 and 42 are what a changed table or a lost statement gives.
fn refused_to_start(
    error: &tokio_postgres::Error,
    answer: &DbError,
    query: &Query,
    if_outdated: Remedy,
) -> Failure {
    let context = answer.where_().and_then(|context| context.split_once("portal parameter "));
    let parameter = context.and_then(|(_, parameter)| parameter_in(parameter));
    if let Some(error) = parameter.and_then(|index| query.bad_argument(index, &explain(error))) {
        return Failure { error, remedy: if_outdated };
    }
    let outdated = ["0A", "26", "42"].iter().any(|class| answer.code().code().starts_with(class));
    Failure::of(ErrorKind::Rejected, error, if outdated { if_outdated } else { Remedy::Report })
}

/// The server's own farewell. Had it begun the statement, it would have confirmed that first.
fn ended_while_idle(error: &tokio_postgres::Error) -> bool {
    matches!(error.code(), Some(&SqlState::ADMIN_SHUTDOWN | &SqlState::IDLE_SESSION_TIMEOUT))
}
