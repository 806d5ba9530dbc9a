//! What an attached client believes of the catalog, and the repairs that follow from it.
//!
//! The client reads the catalog once, and then scans a table by its bare name and its columns by position. So the
//! session remembers what it was told, and each scan is put back into the names that the client meant.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use qod_policy::{TableName, quote_identifier as identifier, quote_literal as literal};
use qod_protocol::link::Encoding;
use qod_protocol::scan::{ExpectedScan, REFRESH};
use qod_protocol::{Failure, FailureKind};

use super::codec::Rows;
use super::invalid;
use super::listing::{Column, columns, create_table, is_constant, relations};
use super::recognize::{Definition, Item, Recognized, declares_enum_or_array, qualified};
use crate::session::{Cursor, Session};

#[derive(Default)]
pub struct Catalog {
    /// By name, and then by schema. Names are as the client has them.
    told: Mutex<HashMap<String, BTreeMap<String, Entry>>>,
    transaction: Mutex<Transaction>,
}

enum Entry {
    View,
    Table(Vec<Column>),
    /// The client created it with types that are stored as others. It can append, but would misread a scan.
    Retyped(Vec<Column>),
    /// The client made up its own columns for a table that was there already.
    Misknown,
}

/// The client brackets its own DDL with a transaction, which it begins under the id of the first statement in it.
#[derive(Clone, Copy, Default, PartialEq)]
enum Transaction {
    #[default]
    NotItsOwn,
    JustBegun(Option<u64>),
    ItsOwn,
}

impl Catalog {
    /// A table that the client would get wrong is listed as a view, which it reads by its whole name.
    pub async fn tables(&self, session: &Arc<Session>) -> Result<Rows, Failure> {
        let (mut told, mut rows) = (HashMap::<_, BTreeMap<_, _>>::new(), Vec::new());
        let mut relations: Vec<_> = relations(session, "true").await?.into_iter().collect();
        // Of tables that share a name only the first can be scanned as a table, so the likeliest goes first.
        let default_schema = session.home().1;
        relations.sort_by_key(|((schema, _), _)| (*schema != default_schema, schema != "main"));
        for ((schema, name), columns) in relations {
            let namesakes = told.entry(name.clone()).or_default();
            let is_first = namesakes.values().all(|entry| matches!(entry, Entry::View));
            let is_table = is_first && !columns.is_empty() && columns.iter().all(|column| is_constant(&column.default));
            let (entry, text, kind) = if is_table {
                let sql = create_table(&name, &columns);
                (Entry::Table(columns), sql, "table")
            } else {
                (Entry::View, name, "view")
            };
            namesakes.insert(schema.clone(), entry);
            rows.push([schema, text, kind.into()]);
        }
        *self.told.lock() = told;
        Ok(Rows::text(["schema_name", "sql", "type"], &rows))
    }

    /// Sees each statement, and says whether it is within a transaction that the client began for its catalog.
    pub fn follow_transaction(&self, statement: &Recognized, query: Option<u64>) -> bool {
        let mut transaction = self.transaction.lock();
        *transaction = match (statement, *transaction) {
            (Recognized::Begin, _) => Transaction::JustBegun(query),
            (Recognized::End, _) => Transaction::NotItsOwn,
            (_, Transaction::JustBegun(id)) if id == query => Transaction::ItsOwn,
            (_, Transaction::JustBegun(_)) => Transaction::NotItsOwn,
            (_, unchanged) => unchanged,
        };
        *transaction == Transaction::ItsOwn
    }

    /// Runs the client's own DDL, and makes the change to `told` that the client makes to its catalog.
    pub async fn define(&self, session: &Arc<Session>, definition: Definition<'_>) -> Result<Cursor, Failure> {
        let Definition { before_name, schema, name, after_name, drops, is_table, conditional } = definition;
        let keeps_existing = conditional && !drops;
        let existed = keeps_existing && columns(session, &schema, &name).await?.is_some();
        let sql = format!("{before_name}{}{after_name}", whole_name(session, &schema, &name));
        let cursor = session.execute(sql, Encoding::Chunks).await?;
        let entry = match (drops, is_table) {
            (true, _) => None,
            (_, false) => Some(Entry::View),
            _ if existed => Some(Entry::Misknown),
            _ => {
                let entry = if declares_enum_or_array(after_name) { Entry::Retyped } else { Entry::Table };
                Some(columns(session, &schema, &name).await?.map_or(Entry::Misknown, entry))
            }
        };
        let mut told = self.told.lock();
        let mut same_name = told.iter_mut().filter(|(known, _)| known.eq_ignore_ascii_case(&name));
        if keeps_existing && same_name.any(|(_, namesakes)| namesakes.contains_key(&schema)) {
            return Ok(cursor);
        }
        for (_, namesakes) in told.iter_mut().filter(|(known, _)| known.eq_ignore_ascii_case(&name)) {
            namesakes.remove(&schema);
        }
        told.entry(name).or_default().extend(entry.map(|entry| (schema, entry)));
        Ok(cursor)
    }

    /// The SQL that a scan stands for, if it names a table that the client knows.
    pub fn scan(&self, session: &Session, items: &[Item], table: &str) -> Result<Option<String>, Failure> {
        let told = self.told.lock();
        let unquoted =
            qualified(table).and_then(|(mut parts, rest)| parts.pop().filter(|_| parts.is_empty() && rest.is_empty()));
        let Some((name, namesakes)) = unquoted.and_then(|name| told.get_key_value(&name)) else {
            return Ok(None);
        };
        let tables: Vec<_> = namesakes.iter().filter(|(_, entry)| !matches!(entry, Entry::View)).collect();
        let (schema, columns) = match tables[..] {
            [] => return Ok(None),
            [(schema, Entry::Table(columns))] => (schema, columns),
            [_] => return Err(stale(name)),
            _ => return Err(invalid(format!("the client does not say in which schema it reads {name}; {REFRESH}"))),
        };
        let (mut selected, mut unchanged) = (Vec::new(), vec!["true".to_owned()]);
        let mut room = session.limits().sql_bytes as usize;
        for item in items {
            match item {
                Item::Null(null) => selected.push((*null).to_owned()),
                Item::Column(position) => {
                    let column = columns.get(position.wrapping_sub(1)).ok_or_else(|| stale(name))?;
                    // A position takes a few bytes, however long the name that it stands for.
                    room =
                        room.checked_sub(2 * column.name.len() + column.data_type.len() + 32).ok_or_else(too_wide)?;
                    let reference = format!("scanned.{}", identifier(&column.name));
                    unchanged.push(format!("system.main.typeof({reference}) = {}", literal(&column.data_type)));
                    selected.push(reference);
                }
            }
        }
        // The client would read the bytes of another type as those of the one that it knows. The test is a constant,
        // which is folded away.
        let sql = format!(
            "SELECT {} FROM {} AS scanned WHERE CASE WHEN {} THEN true ELSE system.main.error({}) END",
            selected.join(", "),
            whole_name(session, schema, name),
            unchanged.join(" AND "),
            literal(&stale(name).message),
        );
        Ok(Some(ExpectedScan::Table(TableName::new(&session.home().0, schema, name)).annotate(&sql)))
    }

    /// As `scan`, for a view. A user's own `FROM s.v` looks the same, so the name stays as it is written.
    pub fn view_scan(&self, session: &Session, name: &str) -> Option<String> {
        let (parts, "") = qualified(name)? else { return None };
        let [schema, view] = &parts[..] else { return None };
        let is_listed = matches!(self.told.lock().get(view)?.get(schema)?, Entry::View);
        let expected = ExpectedScan::View(TableName::new(&session.home().0, schema, view));
        is_listed.then(|| expected.annotate(&format!("FROM {name}")))
    }

    /// The names that the client means by the positions of an append.
    pub async fn column_names(
        &self,
        session: &Arc<Session>,
        schema: &str,
        table: &str,
        count: usize,
    ) -> Result<Vec<String>, Failure> {
        let names = |columns: &[Column]| columns.iter().map(|column| column.name.clone()).collect::<Vec<_>>();
        let told = self.told.lock().get(table).and_then(|namesakes| namesakes.get(schema)).map(|entry| match entry {
            Entry::Table(columns) | Entry::Retyped(columns) => names(columns),
            Entry::View | Entry::Misknown => Vec::new(),
        });
        let found = match told {
            Some(told) => told,
            // A hidden or missing table is for the INSERT to refuse, in its own words.
            None => match columns(session, schema, table).await? {
                Some(columns) => names(&columns),
                None => (0..count).map(|position| format!("column{position}")).collect(),
            },
        };
        if found.len() == count { Ok(found) } else { Err(stale(table)) }
    }
}

fn stale(table: &str) -> Failure {
    invalid(format!("the columns of {table} are not those that the client knows; {REFRESH}"))
}

fn too_wide() -> Failure {
    Failure::new(FailureKind::Exhausted, "with its columns named, the scan is over the limit of a statement (sqlBytes)")
}

fn whole_name(session: &Session, schema: &str, name: &str) -> String {
    [&session.home().0, schema, name].map(identifier).join(".")
}
