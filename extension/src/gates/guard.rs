//! A confined connection's guard. Deciding and recording are one step, so nothing is decided off the record.

use std::sync::Arc;
use std::time::Instant;

use duckdb::ffi::duckdb_connection;
use parking_lot::Mutex;
use qod_policy::{
    Action, Basis, FileUse, Listing, Name, Object, ObjectKind, Place, Predecessors, Protection, Refusal, Request,
    SourceWrite, Table, TableName, TableUse, Verdict, copied_column, with_originals,
};
use qod_protocol::link::Class;
use qod_protocol::scan::ExpectedScan;
use qod_protocol::{Failure, FailureKind};

use super::transaction::Transaction;
use super::{Answer, Asker, Authority, FoundTable, Question, Record, Report, RowIds, TableHandle, links, sources};
use crate::ffi::{Context, Instance};
use crate::lake::conflicts::Expectations;
use crate::lake::history::{CatalogVersion, History};
use crate::lake::{definitions, former_code};

pub const NESTED_REHEARSAL: &str = "a statement that is being explained cannot explain another";

pub struct Guard {
    instance: Instance,
    authority: Arc<dyn Authority>,
    /// Nothing will run, so binding may go on past a refusal that hides nothing.
    rehearsing: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    verdict: Option<Arc<Verdict>>,
    /// A new policy may name a table as it has been renamed since this connection's transaction began.
    verdict_changed: Option<Instant>,
    transaction: Option<Transaction>,
    /// The statement shows what the holder of this would see.
    previewed: Option<Arc<Verdict>>,
    /// Until the statement has found its first table or view.
    expected_scan: Option<ExpectedScan>,
    /// The node is putting back a search path that the session was allowed to set before.
    is_restoring: bool,
    uses_username: bool,
    classes: Vec<Class>,
    tables: Vec<Arc<Table>>,
    statement: Record,
    report: Report,
}

/// What came of binding a statement that was not run.
pub struct Rehearsal {
    pub requests: Vec<Request>,
    /// The tables that it reads or writes.
    pub tables: Vec<Arc<Table>>,
    /// Those of them that are in a DuckLake.
    pub lake_tables: Vec<FoundTable>,
    pub is_filtered: bool,
    /// It, or a policy on it, has the user's name as a value.
    pub uses_username: bool,
    /// That of each statement, as a node would be asked to admit it.
    pub classes: Vec<Class>,
    /// A table whose policy does not bind, with an error that is for administrators only.
    pub broken_policy: Option<(TableName, String)>,
    pub refusal: Option<Failure>,
    pub error: Option<String>,
}

/// One verdict, for good.
pub struct Fixed(pub Arc<Verdict>);

impl Authority for Fixed {
    fn verdict(&self) -> Result<Arc<Verdict>, Failure> {
        Ok(self.0.clone())
    }
}

impl Guard {
    fn new(connection: Context<'_>, authority: Arc<dyn Authority>, rehearsing: bool) -> Arc<Self> {
        Arc::new(Self { instance: connection.instance(), authority, rehearsing, state: Mutex::default() })
    }

    /// Confines a node's connection for good.
    pub fn confine(connection: duckdb_connection, authority: Arc<dyn Authority>) -> Result<Arc<Self>, String> {
        let guard = Self::new(Context::of(connection), authority, false);
        Context::of(connection).confine(guard.clone(), false)?;
        Ok(guard)
    }

    /// Confines, for good, the connection that is calling.
    pub fn confine_caller(caller: Context<'_>, authority: Arc<dyn Authority>) -> Result<(), String> {
        caller.confine(Self::new(caller, authority, false), true)
    }

    /// Binds `sql` as the holder of `verdict` would, and runs none of it.
    pub fn rehearse(caller: Context<'_>, verdict: Arc<Verdict>, sql: &str) -> Result<Rehearsal, String> {
        if caller.guard().is_some_and(|guard| guard.rehearsing) {
            return Err(NESTED_REHEARSAL.to_owned());
        }
        if caller.guard().is_some_and(|guard| guard.state.lock().previewed.is_some()) {
            return Err("a preview cannot explain a statement; use a trial".to_owned());
        }
        let guard = Self::new(caller, Arc::new(Fixed(verdict.clone())), true);
        // It binds in the caller's transaction.
        if let Some(outer) = caller.guard() {
            let State { transaction, verdict_changed, .. } = &*outer.state.lock();
            let mut own = guard.state.lock();
            (own.transaction, own.verdict_changed) = (transaction.clone(), *verdict_changed);
        }
        let error = caller.rehearse(guard.clone(), sql).err();
        let State { statement, report, uses_username, classes, .. } = std::mem::take(&mut *guard.state.lock());
        // An error can quote a file's rows, so the caller's record has to name it.
        if let Some(outer) = caller.guard() {
            let sampled = statement.requests.iter().filter(|it| matches!(it, Request::File(_, FileUse::Read)));
            for request in sampled.filter(|request| verdict.decide(request).is_ok()) {
                outer.state.lock().report.note(request, true);
            }
        }
        let applied = || statement.protections.iter().flat_map(|(_, applied)| applied);
        Ok(Rehearsal {
            requests: statement.requests,
            lake_tables: statement.lake_tables,
            is_filtered: applied().any(|it| !it.filters.is_empty()),
            uses_username: uses_username || applied().any(|it| it.values.contains(&verdict.identity.user)),
            classes,
            tables: statement.protections.into_iter().map(|(table, _)| table).collect(),
            broken_policy: statement.broken_policy,
            refusal: report.refusal,
            error,
        })
    }

    /// Whether the holder of `verdict` may change a table, a view or a macro, going by what policies read by now.
    pub(super) fn allows_change(instance: Instance, verdict: &Verdict, object: &Object, action: Action) -> bool {
        let authority = Arc::new(Fixed(Arc::new(verdict.clone())));
        let guard = Self { instance, authority, rehearsing: false, state: Mutex::default() };
        instance.require_change(Arc::new(guard), object, action).is_ok()
    }

    /// The verdict of the statement under way.
    pub fn verdict(&self) -> Result<Arc<Verdict>, Failure> {
        let current = self.state.lock().verdict.clone();
        current.map_or_else(|| self.authority.verdict(), Ok)
    }

    /// Puts the statement that is being bound under the policies of `verdict`. It still needs the caller's own grants,
    /// for what those policies read as well, so it shows nothing that the caller could not read anyway.
    pub fn preview(&self, verdict: Verdict) -> Result<(), Failure> {
        let is_admin = self.verdict()?.is_admin;
        let mut state = self.state.lock();
        let refusal = if !is_admin {
            Some("is for admins")
        } else {
            // Its author would choose the masks on the caller's other tables.
            state.statement.uses_stored_code().then_some("cannot be called by a stored view or macro, or after one")
        };
        if let Some(cause) = refusal {
            let failure = Failure::new(FailureKind::Denied, format!("access denied: qod_preview {cause}"));
            return Err(state.report.refusal.insert(failure).clone());
        }
        (state.previewed, state.statement.is_preview) = (Some(Arc::new(verdict)), true);
        Ok(())
    }

    pub fn set_restoring(&self, is_restoring: bool) {
        self.state.lock().is_restoring = is_restoring;
    }

    /// Tells what has been bound since the last call.
    pub fn take_report(&self) -> Report {
        std::mem::take(&mut self.state.lock().report)
    }

    /// Whether the statement under way would be allowed, with the same filters and masks, under a newer verdict.
    pub fn still_allows(&self, verdict: &Verdict) -> bool {
        self.record().holds_under(verdict)
    }

    /// The record of the statement that was last bound.
    pub fn record(&self) -> Record {
        self.state.lock().statement.finished()
    }

    /// The record of the statement that was last bound, if its result follows from one snapshot of `catalog` alone.
    pub fn repeatable(&self, catalog: &Name) -> Option<(Record, u64)> {
        let record = &self.state.lock().statement;
        record.inputs.sole_snapshot(catalog).map(|snapshot| (record.finished(), snapshot))
    }

    /// Decides again all that a statement on the latest snapshot asked for. If that comes out the same, it is under way.
    pub fn pass_again(&self, record: &Record) -> Result<bool, Failure> {
        self.state.lock().statement = record.clone();
        if !record.holds_as_bound(&*self.authority.verdict()?) {
            return Ok(false);
        }
        record.requests.iter().for_each(|request| self.state.lock().report.note(request, true));
        self.decide(Question::Finish, Asker::User).map(|_| true)
    }

    /// `None` is a question that could not be read.
    pub fn answer(&self, question: Option<Question<'_>>, asker: Asker) -> Result<Answer, Failure> {
        let question =
            question.ok_or_else(|| Failure::new(FailureKind::Denied, "access denied: unknown kind of object"));
        question.and_then(|question| self.decide(question, asker)).inspect_err(|failure| {
            if asker != Asker::Probe {
                self.state.lock().report.refusal = Some(failure.clone());
            }
        })
    }

    // The authority may wait on the network, so it is never called with the state locked.
    fn decide(&self, question: Question<'_>, asker: Asker) -> Result<Answer, Failure> {
        match question {
            Question::Begin { transaction, sql } => {
                let verdict = self.authority.verdict()?;
                let mut state = self.state.lock();
                if state.verdict.as_ref().is_some_and(|old| !Arc::ptr_eq(old, &verdict) && *old != verdict) {
                    state.verdict_changed = Some(Instant::now());
                }
                state.transaction.take_if(|open| open.id != transaction);
                let open = state.transaction.get_or_insert_with(|| Transaction::new(transaction, verdict.clone()));
                let answer = match verdict.identity.superuser {
                    true => Answer::Yes,
                    false if open.has_outlived(&verdict) => Answer::ChangedAccess,
                    false => Answer::Restricted,
                };
                (state.verdict, state.previewed, state.tables) = (Some(verdict), None, Vec::new());
                state.expected_scan = ExpectedScan::parse(sql);
                if !self.rehearsing {
                    state.statement = Record::new(self.instance);
                }
                return Ok(answer);
            }
            Question::Opened(catalogs) => {
                let (verdict, mut transaction) = (self.verdict()?, self.state.lock().transaction.clone());
                let is_latest = |catalog: &Name, it: CatalogVersion| it.latest(self.instance, catalog) == Ok(it);
                if let Some(open) = &mut transaction {
                    open.note_opened(verdict, catalogs, is_latest);
                }
                self.state.lock().transaction = transaction;
            }
            Question::Finish => {
                let Report { class, pins, .. } = self.state.lock().report;
                // A session that this pins may go on to write, so a writeonly node must not send it away.
                let class = if pins && class == Class::Read { Class::Session } else { class };
                if self.rehearsing {
                    self.state.lock().classes.push(class);
                }
                self.authority.admit(class)?;
                self.note_write()?;
                if class >= Class::Write {
                    let mut report = self.take_report();
                    let started = self.authority.start_write(&report);
                    report.writes.has_started = started.as_ref().is_ok_and(|started| *started);
                    self.state.lock().report = report;
                    started?;
                }
            }
            Question::Commit { transaction } => {
                let state = self.state.lock();
                let open = state.transaction.as_ref().filter(|open| open.id == transaction);
                let written_under = open.map(|open| open.written_under.clone()).unwrap_or_default();
                drop(state);
                self.authority.admit_commit(&written_under)?;
            }
            Question::PassThrough { sql, joins_transaction } => {
                self.state.lock().report.writes.is_final |= !joins_transaction || sources::ends_transaction(sql);
            }
            Question::Pin => self.state.lock().report.pins = true,
            Question::User => {
                self.state.lock().uses_username = true;
                return Ok(Answer::Texts(vec![self.governing()?.identity.user.clone()]));
            }
            Question::May(Request::Object(found, action)) if let Some(expected) = self.expected_scan(&found, asker) => {
                let answer = self.may(Request::Object(found.clone(), action), asker)?;
                return expected.check(&found).map(|()| answer);
            }
            Question::May(request) => return self.may(request, asker),
            Question::Identify(table, action) => {
                let table = Arc::new(self.identify(table, action)?);
                let tables = &mut self.state.lock().tables;
                let names = table.names().filter(|_| action == Action::Alter).flat_map(with_originals);
                let names = names.map(|name| name.to_string());
                let texts = [tables.len().to_string()].into_iter().chain(names).collect();
                tables.push(table);
                return Ok(Answer::Texts(texts));
            }
            Question::MayUse(table, used) => return self.may(Request::Table(self.table(table)?, used), asker),
            Question::NewName { table, replaced } => {
                let verdict = self.verdict()?;
                if verdict.checks_definition(&table.name) {
                    return self.may(self.succession(table, replaced)?, asker);
                }
                self.state.lock().statement.unprotected_names.push(table.name);
            }
            Question::Originals(name) => {
                let originals = Vec::from_iter(with_originals(&name.table).skip(1).map(|it| it.to_string()));
                if self.verdict()?.checks_definition(&name) {
                    return Ok(Answer::Texts(originals));
                }
                self.state.lock().statement.unprotected_names.extend((!originals.is_empty()).then_some(name));
            }
            Question::FormerCode(wanted, schema) => {
                let found = former_code::find(self.instance, &wanted, &schema);
                self.state.lock().report.expectations.followed_names.insert((schema, wanted.name.clone()));
                return found.map(Answer::Texts).map_err(|error| unknown_history(&wanted.catalog, &error));
            }
            Question::FormerColumns(FoundTable { name, lake, .. }) => {
                let history = lake.map(|version| self.history(&name.catalog, version)).transpose()?;
                let columns = history.iter().flat_map(|history| history.predecessors(&name, "").all_columns);
                return Ok(Answer::Texts(columns.map(|column| column.to_string()).collect()));
            }
            Question::RefuseIfChanged(refusal, lookups) => {
                if lookups.have_changed(self.instance).map_err(|error| unknown_history(&lookups.catalog, &error))? {
                    return Err(denied(refusal));
                }
            }
            Question::Snapshot(id) => {
                let State { statement, report, .. } = &mut *self.state.lock();
                statement.inputs.note_snapshot(id);
                report.snapshot = report.snapshot.max(Some(id));
            }
            Question::File { path, used, matches } => {
                let verdict = self.verdict()?;
                if let Basis::FileGrant { grant, .. } =
                    self.require(&verdict, Request::File(path.into(), used), asker)?
                    && !matches.iter().chain([&path]).all(|file| links::stays_within(&grant.prefix, file))
                {
                    return Err(denied(Refusal::NoFileGrant(path.to_owned())));
                }
            }
            Question::FileTable(path) => {
                let verdict = self.verdict()?;
                let parts = verdict.file_table(path).into_iter().flat_map(|it| [&it.catalog, &it.schema, &it.table]);
                return Ok(Answer::Texts(parts.map(ToString::to_string).collect()));
            }
            Question::Protection(table) => {
                return Ok(self.protection(self.table(table)?, asker)?.map_or(Answer::Yes, Answer::Protection));
            }
            Question::BrokenPolicy(table, error) => {
                self.state.lock().statement.broken_policy = Some((table.clone(), error.to_owned()));
                return Err(denied(Refusal::BrokenPolicy(table)));
            }
            Question::Refuse(refusal) => return Err(denied(refusal)),
            Question::SourceWrite(table, write, row_ids) => {
                self.check_source_write(self.table(table)?, write, &row_ids)?
            }
            Question::ListedRow(listing, keys) => {
                let verdict = self.verdict()?;
                return Ok(Answer::Row(verdict.show(listing, &keys), verdict.oids(listing, &keys)));
            }
            Question::ListedTable(listing, table) => {
                return Ok(Answer::Row(self.verdict()?.show_table(listing, &*self.table(table)?), Vec::new()));
            }
            Question::StoredText(texts) => texts.into_iter().try_for_each(definitions::check_text).map_err(invalid)?,
            Question::ColumnType(kind) => definitions::check_type(kind).map_err(invalid)?,
            Question::MacroDefault(kind) => definitions::check_macro_default(kind).map_err(invalid)?,
            Question::DropSchema(name) => definitions::check_dropped_schema(name).map_err(invalid)?,
            Question::TypeChange(from, to) => definitions::check_type_change(from, to).map_err(invalid)?,
            Question::ReadForWrite { table, snapshot } => {
                let Expectations { read_for_write, policy_inputs, .. } = &mut self.state.lock().report.expectations;
                if asker == Asker::Policy { policy_inputs } else { read_for_write }.insert((table, snapshot));
            }
        }
        Ok(Answer::Yes)
    }

    /// The verdict whose policies the statement runs under. A previewed one is the caller's text, and grants nothing.
    pub fn governing(&self) -> Result<Arc<Verdict>, Failure> {
        let previewed = self.state.lock().previewed.clone();
        previewed.map_or_else(|| self.verdict(), Ok)
    }

    fn note_write(&self) -> Result<(), Failure> {
        let verdict = self.verdict()?;
        let State { statement, transaction, .. } = &mut *self.state.lock();
        if let Some(Transaction { written_under, .. }) = transaction
            && statement.writes()
            && written_under.last().is_none_or(|last| !Arc::ptr_eq(last, &verdict))
        {
            written_under.push(verdict);
        }
        Ok(())
    }

    fn expected_scan(&self, found: &Object, asker: Asker) -> Option<ExpectedScan> {
        let is_scanned = asker == Asker::User && matches!(found.kind, ObjectKind::Table | ObjectKind::View);
        self.state.lock().expected_scan.take_if(|_| is_scanned)
    }

    fn table(&self, handle: TableHandle) -> Result<Arc<Table>, Failure> {
        let table = self.state.lock().tables.get(handle).cloned();
        table.ok_or_else(|| Failure::new(FailureKind::Denied, "access denied: unknown table"))
    }

    fn history(&self, catalog: &Name, version: CatalogVersion) -> Result<Arc<History>, Failure> {
        let since = self.state.lock().verdict_changed;
        History::get(self.instance, catalog, version, since).map_err(|error| unknown_history(catalog, &error))
    }

    fn identify(&self, found: FoundTable, action: Action) -> Result<Table, Failure> {
        let (own, governing) = (self.verdict()?, self.governing()?);
        self.check_latest_name(&own, &found)?;
        let needs_history = match action {
            // A result is judged again under later verdicts, whatever policies those bring.
            Action::Read => !(own.identity.superuser && governing.identity.superuser),
            Action::Alter => own.checks_definition(&found.name),
            _ => own.holds_policy_in(&found.name),
        };
        if action == Action::Alter && !needs_history {
            self.state.lock().statement.unprotected_names.push(found.name.clone());
        }
        let needs_overlaps = action == Action::Alter || action == Action::Read && needs_history;
        if found.lake.is_none() && needs_overlaps {
            let mut table = found.without_history();
            return sources::complete(self.instance, &mut table).map(|()| table);
        }
        let Some(version) = found.lake.filter(|_| needs_history) else { return Ok(found.without_history()) };
        let catalog = found.name.catalog.clone();
        if action == Action::Read && !found.uuid.is_empty() {
            self.state.lock().statement.lake_tables.push(found.clone());
        }
        found
            .with_history(&*self.history(&catalog, version)?)
            .ok_or_else(|| unknown_history(&catalog, "a table is missing"))
    }

    /// A table may have been revoked under a name that its transaction does not see.
    fn check_latest_name(&self, verdict: &Verdict, table: &FoundTable) -> Result<(), Failure> {
        let catalog = &table.name.catalog;
        let earlier = self.state.lock().transaction.as_ref().and_then(|open| open.verdict_of_stale(catalog).cloned());
        let Some(earlier) = earlier else { return Ok(()) };
        let history = table.newer_history(self.instance).map_err(|error| unknown_history(catalog, &error))?;
        if history.map(|it| table.latest_name(&it)).is_some_and(|it| earlier.may_read(&it) && !verdict.may_read(&it)) {
            return Err(denied(Refusal::StaleTransaction(catalog.clone())));
        }
        Ok(())
    }

    fn check_source_write(&self, table: Arc<Table>, write: SourceWrite, row_ids: &RowIds) -> Result<(), Failure> {
        let verdict = self.verdict()?;
        self.may(Request::Table(table.clone(), TableUse::SourceWrite(write.clone())), Asker::User)?;
        if write.deletes || !write.updated.is_empty() {
            row_ids.check(self.instance, &table.name)?;
        }
        if verdict.identity.superuser {
            return Ok(());
        }
        if verdict.protection(&table).map_err(denied)?.is_some() {
            sources::check_filtered_write(self.instance, &table.name)?;
        }
        for to in sources::cascading(self.instance, &table.name, &write)? {
            self.may(Request::Cascade { from: table.name.clone(), to: to.into() }, Asker::User)?;
        }
        Ok(())
    }

    /// `table` is given under the name that it is to take.
    fn succession(&self, table: FoundTable, replaced: Vec<TableHandle>) -> Result<Request, Failure> {
        let mut predecessors = match table.lake {
            Some(version) => table.predecessors(&*self.history(&table.name.catalog, version)?),
            None => Predecessors::default(),
        };
        for replaced in replaced {
            match self.table(replaced)? {
                holder if holder.name == table.name => predecessors.add_replaced(&holder),
                renamed => predecessors.add_columns_of(&renamed),
            }
        }
        Ok(Request::Succeed(Arc::new(self.identify(table, Action::Alter)?), predecessors))
    }

    fn protection(&self, table: Arc<Table>, asker: Asker) -> Result<Option<Protection>, Failure> {
        let previewed = self.state.lock().previewed.clone();
        if let Some(column) = table.columns.iter().find(|it| it.depends_on_zone && asker == Asker::Policy) {
            return Err(denied(Refusal::ZoneDependent(table.name.clone(), column.name.clone())));
        }
        if asker == Asker::Policy && previewed.is_none() {
            return Ok(None);
        }
        let own = self.verdict()?.protection(&table).map_err(denied)?;
        self.state.lock().statement.protections.push((table.clone(), own.clone()));
        match (previewed, own) {
            (None, own) => Ok(own),
            (Some(_), Some(_)) => Err(denied(Refusal::PreviewUnderPolicy(table.name.clone()))),
            (Some(previewed), None) => previewed.protection(&table).map_err(denied),
        }
    }

    fn may(&self, request: Request, asker: Asker) -> Result<Answer, Failure> {
        let verdict = self.verdict()?;
        let answer = match &request {
            Request::Setting(..) if !self.state.lock().is_restoring => Answer::Restricted,
            Request::Table(_, TableUse::AddColumn(name)) => {
                Answer::Texts(Vec::from_iter(copied_column(name).map(str::to_owned)))
            }
            Request::Object(object, action) if asker == Asker::User => {
                let (policies, name) = (verdict.policies_that_must_not_read(object, *action), &object.name);
                // A staging copy is about to take its original's place.
                let mut inputs: Vec<_> = with_originals(&name.table).map(|it| name.sibling(it)).collect();
                if !policies.is_empty() {
                    for input in inputs.clone() {
                        inputs.extend(sources::affected(self.instance, &input)?);
                    }
                }
                let pairs = policies.iter().flat_map(|policy| inputs.iter().map(move |input| (policy, input)));
                let words = pairs.flat_map(|(it, input)| {
                    [it.catalog.as_str(), it.schema.as_str(), &it.sql, input.schema.as_str(), input.table.as_str()]
                });
                let words = words.map(str::to_owned).collect();
                if !policies.is_empty() {
                    self.state.lock().statement.checked_policies.insert((object.clone(), *action), policies);
                }
                Answer::Texts(words)
            }
            _ => Answer::Yes,
        };
        self.require(&verdict, request, asker).map(|_| answer)
    }

    fn require<'a>(&self, verdict: &'a Verdict, request: Request, asker: Asker) -> Result<Basis<'a>, Failure> {
        let state = &mut *self.state.lock();
        if let Some(catalog) = state.transaction.as_ref().and_then(|it| it.stale_catalog(verdict, &request, asker)) {
            return Err(denied(Refusal::StaleTransaction(catalog.clone())));
        }
        let State { statement, report, previewed, verdict: in_use, .. } = state;
        if asker != Asker::Probe {
            statement.inputs.note(&request);
        }
        if let (Asker::Policy, Request::Object(object, _)) = (asker, &request)
            && object.place == Place::Stored
        {
            statement.policy_catalogs.insert(object.name.catalog.clone());
            report.expectations.policy_names.insert(object.name.clone());
        }
        if asker == Asker::Policy && matches!(&request, Request::Engine(_, function) if function == "qod_whoami") {
            statement.policy_identity = Some(verdict.identity.clone());
        }
        let lists = matches!(&request, Request::Engine(_, function) if Listing::of(function).is_some());
        let decision = match (asker, previewed) {
            (Asker::Probe, _) => return verdict.decide_for_listing(&request).map_err(denied),
            (Asker::StoredSql, _) => return verdict.decide_for_stored_sql(&request).map_err(denied),
            (Asker::Policy, None) => return verdict.decide_for_policy(&request).map_err(denied),
            (Asker::Policy, Some(_)) => verdict.decide_for_policy(&request).and(verdict.decide(&request)),
            (Asker::User, Some(_)) if lists => Err(Refusal::PreviewOfListing),
            (Asker::User, Some(previewed)) => previewed.decide(&request).and(verdict.decide(&request)),
            (Asker::User, None) => verdict.decide(&request),
        };
        report.note(&request, decision.is_ok());
        if lists || matches!(&request, Request::Engine(_, function) if function == "qod_explain_access") {
            statement.listed_under.clone_from(in_use);
        }
        // To bind on would show what a view names, and would draw from a sequence in a constant `nextval`.
        let inert =
            !matches!(&request, Request::Object(Object { kind: ObjectKind::Sequence | ObjectKind::View, .. }, _));
        let constant = decision.is_ok() && matches!(request, Request::Engine(..) | Request::Setting(..));
        if !constant {
            statement.add(request);
        }
        match decision {
            Err(refusal) if self.rehearsing && inert && refusal.concerns_what_is_visible() => Ok(Basis::Open),
            decision => decision.map_err(denied),
        }
    }
}

fn unknown_history(catalog: &Name, cause: &str) -> Failure {
    eprintln!("cannot read the history of {catalog}: {cause}");
    let message = format!("the catalog of {catalog} cannot be read, so its policies cannot be applied; try again");
    Failure::new(FailureKind::Unavailable, message)
}

fn denied(refusal: Refusal) -> Failure {
    Failure::new(FailureKind::Denied, format!("access denied: {refusal}"))
}

fn invalid(cause: String) -> Failure {
    Failure::new(FailureKind::Invalid, cause)
}
