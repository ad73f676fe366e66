//! Asking the server about a query, and remembering the answer.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_postgres::Statement;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;

use super::{Connection, Failure, Remedy, refusal};
use crate::error::parameter_in;
use crate::{ErrorKind, Query};

/// Forgetting frees the statements of deleted tools, and catches the changes to a table that
/// raise no error.
const MEMORY: Duration = Duration::from_secs(60);

pub(crate) struct Plan {
    /// The type of each parameter.
    pub types: Vec<Type>,
    /// `None` when prepared statements are off.
    pub(super) statement: Option<Statement>,
}

pub(super) struct Plans {
    by_sql: HashMap<Arc<str>, Arc<Plan>>,
    since: Instant,
    /// Whether the driver has had its one chance to look types up; see `describe_unprepared`.
    types_learnt: bool,
}

impl Default for Plans {
    fn default() -> Self {
        Self { by_sql: HashMap::new(), since: Instant::now(), types_learnt: false }
    }
}

impl Connection {
    pub(super) fn remembered_plan(&self, query: &Query) -> Option<Arc<Plan>> {
        self.plans.by_sql.get(query.sql()).cloned()
    }

    pub(super) fn forget_plan(&mut self, query: &Query) {
        self.plans.by_sql.remove(query.sql());
    }

    pub(super) fn expire_plans(&mut self) {
        if self.plans.since.elapsed() > MEMORY {
            self.plans = Plans::default();
            self.client.clear_type_cache();
        }
    }

    /// Asks the server, and remembers its answer. The query is not run.
    pub async fn describe(&mut self, query: &Query) -> Result<Arc<Plan>, Failure> {
        let mut hints = vec![Type::UNKNOWN; query.parameter_count()];
        loop {
            let outcome = if self.server.config.disable_prepared_statements {
                self.describe_unprepared(query.sql(), &hints).await
            } else {
                self.prepare(query.sql(), &hints).await
            };
            let error = match outcome.map(Arc::new) {
                Ok(plan) => {
                    self.plans.by_sql.insert(Arc::clone(query.sql()), Arc::clone(&plan));
                    return Ok(plan);
                }
                Err(error) => error,
            };
            let Some(answer) = refusal(&error) else {
                return Err(Failure::of(ErrorKind::Unavailable, &error, Remedy::Reconnect));
            };
            let hint = parameter_in(answer.message()).and_then(|index| hints.get_mut(index));
            let remedy = match (answer.code(), hint) {
                // Nothing gives the parameter a type, as in `${a} is null`. Text takes any value.
                (&SqlState::INDETERMINATE_DATATYPE, Some(hint)) if *hint == Type::UNKNOWN => {
                    *hint = Type::TEXT;
                    continue;
                }
                (&SqlState::UNDEFINED_PSTATEMENT, _) => Remedy::Reconnect,
                _ => Remedy::Report,
            };
            return Err(Failure::of(ErrorKind::Rejected, &error, remedy));
        }
    }

    async fn prepare(&self, sql: &str, hints: &[Type]) -> Result<Plan, tokio_postgres::Error> {
        // An enum may have gained a label.
        self.client.clear_type_cache();
        let statement = self.client.prepare_typed(sql, hints).await?;
        Ok(Plan { types: statement.params().to_vec(), statement: Some(statement) })
    }

    /// The driver describes only named statements, and keeps more of them for looking up
    /// user-defined types. A transaction holds PgBouncer to one server meanwhile, and none of the
    /// names outlives it. A later look-up on this connection therefore fails, and the connection
    /// is replaced; so that this stays rare, the first one learns every type that the pool has met.
    async fn describe_unprepared(
        &mut self,
        sql: &str,
        hints: &[Type],
    ) -> Result<Plan, tokio_postgres::Error> {
        self.client.batch_execute("BEGIN; DEALLOCATE ALL").await?;
        let statement = match self.client.prepare_typed(sql, hints).await {
            Ok(statement) => statement,
            Err(error) => {
                self.client.batch_execute("ROLLBACK").await?;
                return Err(error);
            }
        };
        self.learn_custom_types(&statement).await;
        let plan = Plan { types: statement.params().to_vec(), statement: None };
        drop(statement);
        self.client.batch_execute("DEALLOCATE ALL; ROLLBACK").await?;
        Ok(plan)
    }

    async fn learn_custom_types(&mut self, statement: &Statement) {
        let columns = statement.columns().iter().map(|column| column.type_());
        let is_custom = |type_: &&Type| Type::from_oid(type_.oid()).is_none();
        let met: Vec<_> = columns.chain(statement.params()).filter(is_custom).cloned().collect();
        if met.is_empty() || std::mem::replace(&mut self.plans.types_learnt, true) {
            return;
        }
        let known: Vec<_> = self.server.custom_types.lock().iter().cloned().collect();
        if self.client.prepare_typed("", &known).await.is_err() {
            // One of them has been dropped.
            self.server.custom_types.lock().clear();
        }
        self.server.custom_types.lock().extend(met);
    }
}
