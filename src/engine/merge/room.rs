//! How many rows a transaction has room for: the job's limit, or fewer if the broker would not take them in time.

use crate::engine::commit_size::CommitSize;
use crate::engine::driver::{Outcome, Transaction};
use crate::engine::finding::Finding;
use crate::engine::output::{Destination, Message};
use crate::job::plan::Plan;
use crate::model::time::Seconds;

/// About what a row of a few short fields takes.
const ROW_BYTES_GUESS: usize = 256;

#[derive(Debug)]
pub struct Room {
    most: usize,
    /// `None` where no broker takes the transactions.
    size: Option<CommitSize>,
    row_bytes: usize,
    /// The bytes of the transaction that is under way, and when it was sent.
    sent: Option<(usize, Seconds)>,
}

impl Room {
    pub fn new(plan: &Plan, has_broker: bool) -> Self {
        let size = has_broker.then(|| CommitSize::new(plan.kafka.transaction_timeout()));
        Self { most: plan.runtime.transaction_rows, size, row_bytes: ROW_BYTES_GUESS, sent: None }
    }

    pub fn rows(&self) -> usize {
        self.size.as_ref().map_or(self.most, |size| (size.bytes() / self.row_bytes).clamp(1, self.most))
    }

    pub fn handle_sent(&mut self, now: Seconds, transaction: &Transaction) {
        let rows = || transaction.messages.iter().filter(|message| message.to == Destination::Rows);
        self.row_bytes = Message::bytes(rows()).checked_div(rows().count()).unwrap_or(self.row_bytes);
        self.sent = Some((Message::bytes(&transaction.messages), now));
    }

    pub fn handle_outcome(&mut self, now: Seconds, outcome: Outcome) -> Option<Finding> {
        let (bytes, sent_at) = self.sent.take()?;
        self.size.as_mut()?.handle_outcome(bytes, now - sent_at, outcome)
    }
}
