//! Budgets. An account lives on the node that owns its key; what it has spent is stored, so that
//! it outlives a restart and a move.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::clock::{self, Millis};
use crate::cluster::Question;
use crate::engine::Engine;
use crate::fault::{Code, Fault};
use crate::host::Table;
use crate::state;

const FOLDER: &str = "budget/";

#[derive(Clone, Serialize, Deserialize)]
pub struct Allowance {
    pub account: String,
    pub tokens: u64,
    pub period_ms: u64,
}

/// What a call may come to, held against a budget until the call is settled.
#[derive(Clone, Serialize, Deserialize)]
pub struct Hold {
    allowance: Allowance,
    id: u64,
    tokens: u64,
    /// In case its node goes down.
    lapses_at: Millis,
}

/// Dropped unsettled, it costs its call's input, which the provider may have billed.
pub struct Reservation {
    engine: Arc<Engine>,
    hold: Option<Hold>,
    input_tokens: u64,
}

pub async fn reserve(
    engine: &Arc<Engine>,
    allowance: Option<&Allowance>,
    most_tokens: u64,
    input_tokens: u64,
    lapses_at: Millis,
) -> Result<Reservation, Fault> {
    let hold = allowance.map(|allowance| Hold {
        allowance: allowance.clone(),
        id: rand::random(),
        tokens: most_tokens,
        lapses_at,
    });
    if let Some(hold) = &hold {
        engine
            .cluster
            .ask_owner(engine, &hold.allowance.account, Question::Reserve(hold.clone()))
            .await?;
    }
    Ok(Reservation { engine: engine.clone(), hold, input_tokens })
}

impl Reservation {
    pub async fn settle(mut self, spent: u64) -> Result<(), Fault> {
        match self.hold.take() {
            Some(hold) => settle(&self.engine, hold, spent).await,
            None => Ok(()),
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if let Some(hold) = self.hold.take() {
            let (engine, spent) = (self.engine.clone(), self.input_tokens);
            self.engine.spawn(async move { drop(settle(&engine, hold, spent).await) });
        }
    }
}

/// Counts what is spent already, whether or not the budget has room for it.
pub async fn charge(engine: &Arc<Engine>, allowance: Allowance, spent: u64) -> Result<(), Fault> {
    settle(engine, Hold { allowance, id: rand::random(), tokens: 0, lapses_at: 0 }, spent).await
}

async fn settle(engine: &Arc<Engine>, hold: Hold, spent: u64) -> Result<(), Fault> {
    engine
        .cluster
        .ask_owner(engine, &hold.allowance.account.clone(), Question::Settle(hold, spent))
        .await
        .map(drop)
}

#[derive(Default, Serialize, Deserialize)]
struct Period {
    started_at: Millis,
    ends_at: Millis,
    spent: u64,
}

/// The holds of each account that this node owns. An account's lock orders its reads and writes.
#[derive(Default)]
pub struct Budgets(Mutex<HashMap<String, Arc<Holds>>>);

type Holds = tokio::sync::Mutex<HashMap<u64, Hold>>;

impl Budgets {
    pub async fn reserve(&self, engine: &Engine, hold: Hold) -> Result<(), Fault> {
        let Allowance { account, tokens, .. } = hold.allowance.clone();
        self.with_holds(&account, async |holds| {
            let period = current_period(engine, &hold.allowance).await?;
            let held: u64 = holds.values().map(|hold| hold.tokens).sum();
            if period.spent.saturating_add(held) >= tokens {
                let (spent, seconds) = (period.spent, clock::until(period.ends_at).as_secs() + 1);
                return Err(Code::BudgetExceeded.because(format!(
                    "budget_exceeded: of {tokens} tokens, {spent} are spent and {held} held for calls in flight; \
                     the period ends in {seconds} s"
                )));
            }
            holds.insert(hold.id, hold);
            Ok(())
        })
        .await
    }

    pub async fn settle(&self, engine: &Engine, hold: Hold, spent: u64) -> Result<(), Fault> {
        self.with_holds(&hold.allowance.account, async |holds| {
            holds.remove(&hold.id);
            if spent == 0 {
                return Ok(());
            }
            let mut period = current_period(engine, &hold.allowance).await?;
            period.spent = period.spent.saturating_add(spent);
            state::write(
                &*engine.host,
                vec![state::put(format!("{FOLDER}{}", hold.allowance.account), &period)],
            )
            .await
        })
        .await
    }

    async fn with_holds<T>(
        &self,
        account: &str,
        work: impl AsyncFnOnce(&mut HashMap<u64, Hold>) -> T,
    ) -> T {
        let shared = self.0.lock().entry(account.to_owned()).or_default().clone();
        let mut holds = shared.lock().await;
        let now = clock::now();
        holds.retain(|_, hold| hold.lapses_at > now);
        let outcome = work(&mut holds).await;
        let mut accounts = self.0.lock();
        if holds.is_empty() && Arc::strong_count(&shared) == 2 {
            accounts.remove(account);
        }
        outcome
    }

    /// Deletes the periods that have ended, of the accounts that this node owns.
    pub async fn sweep(&self, engine: &Engine) -> Result<(), Fault> {
        let has_ended = |period: &Period| period.ends_at <= clock::now();
        let mut ended = Vec::new();
        state::scan(&*engine.host, Table::State, FOLDER, String::new(), |key, bytes| {
            let is_ours = engine.cluster.owner(&key[FOLDER.len()..]).is_none();
            ended.extend(
                (is_ours && state::decode(key, &bytes).is_ok_and(|period| has_ended(&period)))
                    .then(|| key.to_owned()),
            );
            true
        })
        .await?;
        for key in ended {
            let delete = async |_: &mut _| match state::read(&*engine.host, &key).await? {
                Some(period) if has_ended(&period) => {
                    state::write(&*engine.host, vec![state::delete(key.clone())]).await
                }
                _ => Ok(()),
            };
            self.with_holds(&key[FOLDER.len()..], delete).await?;
        }
        Ok(())
    }
}

/// Goes by the period's length as it is now, so that a changed budget applies at once.
async fn current_period(engine: &Engine, allowance: &Allowance) -> Result<Period, Fault> {
    let now = clock::now();
    let stored: Option<Period> =
        state::read(&*engine.host, &format!("{FOLDER}{}", allowance.account)).await?;
    let running =
        stored.filter(|period| clock::after(period.started_at, allowance.period_ms) > now);
    let (started_at, spent) = running.map_or((now, 0), |period| (period.started_at, period.spent));
    Ok(Period { started_at, ends_at: clock::after(started_at, allowance.period_ms), spent })
}
