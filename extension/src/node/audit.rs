//! Makes one audit record for each statement of a request, and follows its writes to the end of their transaction.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::time::Instant;

use qod_protocol::audit::{Batch, Effect, FinishedStatement, Origin, Progress, TransactionEnd};
use qod_protocol::handle::Principal;
use qod_protocol::link::Reply;
use qod_protocol::sql::{RECORDED_BYTES, Syntax, loggable};
use uuid::Uuid;

/// Past this, the records that wait for a commit go to the catalog's outbox ahead of it.
const PENDING_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct AuditTrail {
    request: Option<Request>,
    /// The request's statements that have started and not been reported, by position. Only a batch has several.
    open: BTreeMap<usize, Entry>,
    current: usize,
    transaction: Option<Transaction>,
    ended: Vec<TransactionEnd>,
    /// What has taken effect with no DuckLake commit to carry its records. The open entries belong to it too.
    unstored: Option<Batch>,
}

struct Request {
    origin: Origin,
    principal: Principal,
    node: String,
    texts: Vec<String>,
    began: Instant,
    /// When the current statement's time was last counted.
    counted: Instant,
}

struct Entry {
    record: FinishedStatement,
    objects: BTreeSet<String>,
    /// How many of them the sidecar knows of.
    reported: usize,
}

/// One that has outlived a statement that wrote in it.
struct Transaction {
    id: Uuid,
    pending: Vec<FinishedStatement>,
    bytes: usize,
}

impl Request {
    fn record(&self, position: usize, sql: &str) -> FinishedStatement {
        let delay = if position == 0 { Default::default() } else { self.began.elapsed() };
        let mut statement =
            self.origin.statement(position, delay, &self.principal, loggable(sql, Syntax::Valid, RECORDED_BYTES));
        statement.node = Some(self.node.clone());
        let script = (self.texts.len() > 1).then_some(self.origin.id);
        FinishedStatement { script, ..FinishedStatement::new(statement) }
    }
}

impl Entry {
    fn record(&self) -> FinishedStatement {
        let mut record = self.record.clone();
        record.set_objects(&self.objects);
        record
    }
}

/// Gives the records of a commit the way in which it ended.
pub fn settle(batch: &mut Batch, effect: Effect, snapshot: Option<u64>) {
    batch.statements.iter_mut().for_each(|record| (record.effect, record.snapshot) = (Some(effect), snapshot));
    batch.transactions.iter_mut().for_each(|end| (end.effect, end.snapshot) = (effect, snapshot));
}

impl AuditTrail {
    pub fn begin(&mut self, origin: Origin, principal: Principal, node: String, texts: Vec<String>) {
        let now = Instant::now();
        self.request = Some(Request { origin, principal, node, texts, began: now, counted: now });
    }

    pub fn is_recording(&self) -> bool {
        self.request.is_some()
    }

    /// Makes a statement the current one. In a batch it is so again for each row.
    pub fn enter(&mut self, position: usize) {
        self.count_time();
        self.current = position;
        let Some(request) = &self.request else { return };
        let text = request.texts.get(position).map_or("", String::as_str);
        let entry = || Entry { record: request.record(position, text), objects: BTreeSet::new(), reported: 0 };
        self.open.entry(position).or_insert_with(entry);
    }

    /// Leaves the statements so far behind, and enters this one. `None` if that is nothing new to report.
    pub fn advance(&mut self, position: usize) -> Option<Progress> {
        if self.request.is_none() || self.open.contains_key(&position) {
            return None;
        }
        let finished = self.close();
        self.enter(position);
        Some(self.progress(finished, self.open.get(&position).map(Entry::record)))
    }

    /// Ends the request. After a failure, `can_commit` tells whether its transaction is still good.
    pub fn finish(&mut self, failed: bool, can_commit: bool) -> Progress {
        if let Some(record) = self.current().filter(|_| failed)
            && (record.effect == Some(Effect::RolledBack)
                || (record.effect == Some(Effect::Uncommitted) && !can_commit))
        {
            (record.effect, record.rows) = (None, Some(0));
        }
        let (current, next) = (self.current().map(|record| record.statement.id), self.open.keys().next_back().copied());
        let mut finished = self.close();
        let current =
            finished.iter().position(|record| Some(record.statement.id) == current).map(|at| finished.remove(at));
        // One record for them all: otherwise a script that fails at once would cost the log more than it costs a node.
        if let Some((request, next)) = self.request.take().zip(next.map(|last| last + 1))
            && failed
            && next < request.texts.len()
        {
            // A semicolon that ends up in a comment would hide the next statement from redaction.
            let closed = |text: &String| if text.contains("--") { format!("{text}\n") } else { text.clone() };
            let rest = request.record(next, &Vec::from_iter(request.texts[next..].iter().map(closed)).join(";\n"));
            finished.push(FinishedStatement { effect: Some(Effect::Skipped), ..rest });
        }
        self.progress(finished, current)
    }

    pub fn note(&mut self, objects: &BTreeSet<String>, snapshot: Option<u64>) {
        let Some(entry) = self.open.get_mut(&self.current) else { return };
        entry.objects.extend(objects.iter().cloned());
        if entry.record.effect.is_none() {
            entry.record.snapshot = entry.record.snapshot.max(snapshot);
        }
    }

    /// Those of the current statement.
    pub fn objects(&self) -> Option<&BTreeSet<String>> {
        self.open.get(&self.current).map(|entry| &entry.objects)
    }

    /// `None` if the sidecar already knows all that the current statement touches.
    pub fn report_objects(&mut self) -> Option<Reply> {
        let entry = self.open.get_mut(&self.current).filter(|entry| entry.objects.len() > entry.reported)?;
        entry.reported = entry.objects.len();
        Some(Reply::Bound { objects: entry.objects.iter().cloned().collect(), snapshot: entry.record.snapshot })
    }

    pub fn add_rows(&mut self, rows: u64) {
        self.current().into_iter().for_each(|record| *record.rows.get_or_insert(0) += rows);
    }

    /// The statement has been bound, and has no row of parameters to run for.
    pub fn skip(&mut self) {
        self.current().into_iter().for_each(|record| (record.effect, record.snapshot) = (Some(Effect::Skipped), None));
    }

    /// The statement commits before its rows can be counted.
    pub fn defer_rows(&mut self) {
        self.current().into_iter().for_each(|record| record.rows = None);
    }

    /// What has been rolled back is about to run again.
    pub fn restart(&mut self) {
        self.open.values_mut().for_each(|entry| entry.record.rows = Some(0));
    }

    /// The current statement has changed something in its transaction.
    pub fn wrote(&mut self) {
        if let Some(record) = self.current().filter(|record| record.effect != Some(Effect::Committed)) {
            (record.effect, record.snapshot) = (Some(Effect::Uncommitted), None);
        }
    }

    /// The current statement has done, or may have, what no rollback undoes.
    pub fn took_effect(&mut self, effect: Effect) {
        let Some(record) = self.current() else { return };
        record.effect = Some(effect);
        self.unstored.get_or_insert_default();
    }

    /// The current statement's record, to store before it has an effect.
    pub fn intent(&self) -> Batch {
        let unknown = |entry: &Entry| FinishedStatement { effect: Some(Effect::Unknown), ..entry.record() };
        Batch { statements: self.open.get(&self.current).map(unknown).into_iter().collect(), ..Batch::default() }
    }

    /// The records that wait for a commit, if they have grown too many to keep.
    pub fn take_overflow(&mut self) -> Vec<FinishedStatement> {
        let Some(transaction) = self.transaction.as_mut().filter(|it| it.bytes > PENDING_BYTES) else {
            return Vec::new();
        };
        transaction.bytes = 0;
        mem::take(&mut transaction.pending)
    }

    /// What a commit has to carry, once it has been through [`settle`].
    pub fn for_commit(&mut self) -> Batch {
        self.count_time();
        let mut batch = Batch::default();
        if let Some(Transaction { id, pending, .. }) = &self.transaction {
            batch.statements.clone_from(pending);
            batch.transactions.push(TransactionEnd { id: *id, effect: Effect::Unknown, snapshot: None });
        }
        batch.statements.extend(self.ending().map(|entry| entry.record()));
        batch
    }

    /// `snapshot` is the one that a DuckLake commit took.
    pub fn end_transaction(&mut self, effect: Effect, snapshot: Option<u64>) {
        let mut any = false;
        // The `ROLLBACK` itself has succeeded.
        for Entry { record, .. } in
            self.ending().filter(|it| effect != Effect::RolledBack || it.record.effect.is_some())
        {
            (record.effect, record.snapshot, any) = (Some(effect), snapshot, true);
        }
        let transaction = self.transaction.take();
        let end = transaction.as_ref().map(|transaction| TransactionEnd { id: transaction.id, effect, snapshot });
        self.ended.extend(end);
        if effect == Effect::Committed && snapshot.is_none() && (any || end.is_some()) {
            let statements = transaction.map(|transaction| transaction.pending).unwrap_or_default();
            let unstored = self.unstored.get_or_insert_default();
            unstored.statements.extend(statements);
            unstored.transactions.extend(end);
        }
    }

    /// What has to be stored before the client hears that it has succeeded.
    pub fn take_unstored(&mut self) -> Batch {
        let Some(mut batch) = self.unstored.take() else { return Batch::default() };
        self.count_time();
        let committed = self.open.values().filter(|entry| entry.record.effect == Some(Effect::Committed));
        batch.statements.extend(committed.map(Entry::record));
        batch
    }

    fn current(&mut self) -> Option<&mut FinishedStatement> {
        self.open.get_mut(&self.current).map(|entry| &mut entry.record)
    }

    /// The open entries that end with the transaction: its writes, and the statement that ends it.
    fn ending(&mut self) -> impl Iterator<Item = &mut Entry> {
        let (current, id) = (self.current, self.transaction.as_ref().map(|transaction| transaction.id));
        self.open.iter_mut().filter_map(move |(position, entry)| {
            let ends_it = id.is_some() && *position == current && entry.record.effect.is_none();
            (ends_it || entry.record.effect == Some(Effect::Uncommitted)).then(|| {
                entry.record.transaction = id;
                entry
            })
        })
    }

    fn count_time(&mut self) {
        let Some(request) = &mut self.request else { return };
        let time = mem::replace(&mut request.counted, Instant::now()).elapsed();
        self.current().into_iter().for_each(|record| record.add_time(time));
    }

    fn close(&mut self) -> Vec<FinishedStatement> {
        self.count_time();
        let mut records: Vec<_> = mem::take(&mut self.open).values().map(Entry::record).collect();
        for record in &mut records {
            record.rows.get_or_insert(0);
            if record.effect == Some(Effect::Uncommitted) {
                let begun = || Transaction { id: Uuid::now_v7(), pending: Vec::new(), bytes: 0 };
                let transaction = self.transaction.get_or_insert_with(begun);
                record.transaction = Some(transaction.id);
                transaction.bytes += record.weight();
                transaction.pending.push(record.clone());
            }
        }
        records
    }

    fn progress(&mut self, statements: Vec<FinishedStatement>, current: Option<FinishedStatement>) -> Progress {
        let finished = Batch { statements, transactions: mem::take(&mut self.ended), ..Batch::default() };
        Progress { finished, current, transaction: self.transaction.as_ref().map(|transaction| transaction.id) }
    }
}
