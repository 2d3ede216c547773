//! The limits on what a run spends, and when.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::options::Options;
use crate::conversation::inbox::Stop;
use crate::deepseek::Model;
use crate::gate::SharedLog;
use crate::protocol::error::{Result, ensure};
use crate::protocol::{Channel, Spend, text, time_of_day};

/// One for each conversation, shared with its subagents.
pub struct Budget {
    max_cost: Option<f64>,
    off_peak: bool,
    log: SharedLog,
    /// This run's bills start here; a resumed conversation's earlier ones do not count.
    first_bill: usize,
    /// The same, until the run's first turn has taken it.
    unreported: Mutex<Option<usize>>,
    /// What the run cost before this conversation was opened, or its settings were read again.
    earlier: Mutex<Spend>,
    /// What the run had cost when the user last let it spend the limit again.
    renewed_at: Mutex<f64>,
    is_refused: AtomicBool,
}

impl Budget {
    pub fn new(options: &Options, log: SharedLog) -> Self {
        let first_bill = log.lock().conversation.ledger.bills.len();
        Self {
            max_cost: options.max_cost,
            off_peak: options.off_peak,
            log,
            first_bill,
            unreported: Mutex::new(Some(first_bill)),
            earlier: Mutex::default(),
            renewed_at: Mutex::default(),
            is_refused: AtomicBool::default(),
        }
    }

    pub fn take_over(&self, old: &Self) {
        *self.earlier.lock() = old.spent();
        *self.renewed_at.lock() = *old.renewed_at.lock();
    }

    pub fn spent(&self) -> Spend {
        let (mut spend, log) = (self.earlier.lock().clone(), self.log.lock());
        log.conversation.ledger.bills.iter().skip(self.first_bill).for_each(|bill| bill.add_to(&mut spend));
        spend
    }

    /// How much of the limit is gone.
    pub fn used(&self) -> f64 {
        self.spent().cost.iter().map(|money| money.amount).fold(0.0, f64::max) - *self.renewed_at.lock()
    }

    /// The user's answer on whether to spend the limit again.
    pub fn renew(&self, is_granted: bool) {
        self.is_refused.store(!is_granted, Relaxed);
        if is_granted {
            let used = self.used();
            *self.renewed_at.lock() += used;
        }
    }

    pub fn is_refused(&self) -> bool {
        self.is_refused.load(Relaxed)
    }

    /// The index of the run's first bill, once.
    pub fn take_first_bill(&self) -> Option<usize> {
        self.unreported.lock().take()
    }

    /// Fails once the run has cost its limit.
    pub fn check(&self) -> Result<(), Stop> {
        match self.max_cost.is_some_and(|limit| self.used() >= limit) {
            true => Err(Stop::Limit(text!(
                "stopped at the cost limit, after {}",
                "已花费 {}，达到费用上限而停止",
                self.spent()
            ))),
            false => Ok(()),
        }
    }

    /// Requests that have no price would never reach the limit.
    pub fn require_price(&self, model: &Model) -> Result<()> {
        ensure!(
            self.max_cost.is_none() || model.rates(Timestamp::now()).is_some(),
            "--max-cost needs the price of {}, which is unknown; add it under \"prices\" in the settings",
            "--max-cost 需要 {} 的价格，但价格未知；请在设置的 \"prices\" 中添加",
            model.name
        );
        Ok(())
    }

    /// Returns when the next request may be made.
    pub async fn permit(
        &self,
        model: &Model,
        channel: &Channel,
        cancel: &CancellationToken,
    ) -> Result<(), Stop> {
        self.check()?;
        self.require_price(model)?;
        while let Some(until) = self.off_peak.then(|| model.peak_until(Timestamp::now())).flatten() {
            let _waiting = channel.waiting(text!(
                "waiting for half price, from {}",
                "等待半价，{} 开始",
                time_of_day(until)
            ));
            // In short sleeps, since a timer stands still while a laptop is closed.
            while let Ok(left) = Duration::try_from(until.duration_since(Timestamp::now())) {
                let nap = tokio::time::sleep(left.clamp(Duration::from_millis(10), Duration::from_secs(30)));
                cancel.run_until_cancelled(nap).await.ok_or(Stop::Interrupted)?;
            }
        }
        Ok(())
    }
}
