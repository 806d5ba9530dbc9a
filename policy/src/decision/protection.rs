//! Row filters and column rules: which apply to a table, and what they forbid besides.
//!
//! A policy applies to whatever has its name, and to whatever has had it.

use std::collections::HashSet;
use std::sync::LazyLock;

use super::{Basis, Decision, Refusal};
use crate::{
    Action, Column, ColumnAction, ColumnKind, ColumnPolicy, Mention, Name, Object, ObjectKind, Pattern, Place, Request,
    RowPolicy, Table, TableName, TablePattern, Template, Verdict, original_of, with_originals,
};

/// What to put between a table and its reader.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Protection {
    /// A row is visible if one filter of each group is true, so that a new name never shows more rows.
    pub filters: Vec<Vec<PolicyExpression>>,
    pub columns: Vec<(Name, ColumnRule)>,
    /// The values of the parameters in the filters and masks.
    pub values: Vec<String>,
    /// The columns that their SQL does not call by their names, each with what it does call it.
    pub column_aliases: Vec<(Name, Name)>,
}

/// A filter or a mask, with parameters for its placeholders.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PolicyExpression {
    pub sql: String,
    /// What it may write for its table, in `table.column`.
    pub qualifier: Option<Name>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ColumnRule {
    Mask(PolicyExpression),
    Withhold,
}

/// DuckDB takes each of these for a column if there is one, and otherwise for a function, even in quotes.
const VALUE_FUNCTIONS: [&str; 8] = [
    "current_catalog",
    "current_date",
    "current_schema",
    "current_time",
    "current_timestamp",
    "current_user",
    "localtime",
    "localtimestamp",
];
/// dbt's snapshots copy a model's key, which may be masked, into columns whose names start like this.
const COPIED_KEY: &str = "dbt_unique_key";
/// A snapshot's `dbt_scd_id` is an unsalted hash of that key, by which a guess could be tested. Nothing says which column
/// is the key, and the hash outlives it, so any column policy that matches the table brings this one, unless there is one
/// on the hash.
pub static KEY_HASH_MASK: LazyLock<ColumnPolicy> = LazyLock::new(|| ColumnPolicy {
    catalog: Pattern::any(),
    schema: Pattern::any(),
    table: Pattern::any(),
    column: "dbt_scd_id".into(),
    action: ColumnAction::Mask,
    transform_sql: Some("NULL".into()),
});

/// A policy with the role that it belongs to.
type Held<'a, Policy> = (&'a str, &'a Policy);

impl Verdict {
    /// `None` when no policy speaks of the table.
    pub fn protection(&self, table: &Table) -> Result<Option<Protection>, Refusal> {
        if self.identity.superuser || Place::of_catalog(table.name.catalog.as_str()) == Place::Temporary {
            return Ok(None);
        }
        if !self.holds_policy_on(table) {
            let withhold = |column: &Name| vec![(column.clone(), ColumnRule::Withhold)];
            return Ok(self
                .hidden_absent_column(table)
                .map(|it| Protection { columns: withhold(it), ..Protection::default() }));
        }
        if self.shares_protected_rows(table, Action::Read) {
            return Err(Refusal::SharesRows(table.name.clone()));
        }
        if let Some(original) = self.protected_original(table) {
            return Err(Refusal::StagingCopy(table.name.clone(), original));
        }
        if let Some(name) = self.outdated_name(table) {
            return Err(Refusal::OutdatedBackup(table.name.clone(), name.clone()));
        }
        if let Some(name) = self.name_with_newer_lookups(table) {
            return Err(Refusal::BackupLookups(table.name.clone(), name));
        }
        let rows: Vec<_> = self.row_policies(table).map(|(_, policy)| policy).collect();
        let on_columns: Vec<_> = self.column_policies(table).collect();
        let parse = |sql| Template::parse(sql).map_err(|_| Refusal::BrokenPolicy(table.name.clone()));
        let masks = on_columns.iter().filter_map(|(_, policy)| policy.transform_sql.as_deref());
        let all_sql = rows.iter().map(|policy| policy.predicate_sql.as_str()).chain(masks);
        let templates = all_sql.map(parse).collect::<Result<Vec<_>, _>>()?;
        let words: HashSet<Name> = templates.iter().flat_map(Template::uncalled_names).collect();
        let column_aliases = column_aliases(table, &words);
        if let Some(read) =
            table.columns.iter().find(|it| it.depends_on_zone && words.iter().any(|word| it.has_had(word)))
        {
            return Err(Refusal::ZoneDependent(table.name.clone(), read.name.clone()));
        }
        // A column that comes or goes must not change what a word means.
        let mut unqualified = templates.iter().flat_map(Template::unqualified_names);
        let is_ambiguous = |(word, is_quoted): &(Name, bool)| {
            VALUE_FUNCTIONS.iter().any(|function| word.is(function)) && *is_quoted != table.has_had_column(word)
        };
        if let Some((word, _)) = unqualified.find(is_ambiguous) {
            return Err(Refusal::AmbiguousWord(table.name.clone(), word));
        }

        let (mut values, mut filters) = (Vec::new(), Vec::new());
        let mut render = |sql: &Template<'_>, pattern: &Pattern| PolicyExpression {
            sql: sql.render(&self.identity, &mut values),
            qualifier: qualifier(table, pattern),
        };
        for group in by_table_name(table, &rows) {
            let rendered = group.iter().map(|row| Ok(render(&parse(&row.predicate_sql)?, &row.table)));
            filters.push(rendered.collect::<Result<_, _>>()?);
        }

        let with_renamed_fields = Vec::from_iter(table.columns.iter().filter(|it| !it.former_fields.is_empty()));
        let mut columns = Vec::new();
        for column in &table.columns {
            let rule = match mask_among(&on_columns, table, column) {
                Ok(None) => continue,
                Ok(Some((_, policy))) => {
                    let mask = parse(policy.transform_sql.as_deref().unwrap_or_default())?;
                    let alias = column_aliases.iter().find(|(name, _)| *name == column.name);
                    let is_itself = *alias.map_or(&column.name, |(_, alias)| alias) == policy.column;
                    let words = Vec::from_iter(mask.uncalled_names());
                    let misses_field = |read: &&Column| {
                        words.iter().any(|word| read.has_had(word))
                            && (mask.may_call_stored_macro() || words.iter().any(|it| read.former_fields.contains(it)))
                    };
                    // It would be made from the column that has taken its name, or pass over a field that has a new one.
                    if (words.contains(&policy.column) && !is_itself) || with_renamed_fields.iter().any(misses_field) {
                        ColumnRule::Withhold
                    } else {
                        ColumnRule::Mask(render(&mask, &policy.table))
                    }
                }
                Err(_) => ColumnRule::Withhold,
            };
            columns.push((column.name.clone(), rule));
        }
        Ok(Some(Protection { filters, columns, values, column_aliases }))
    }

    /// The row policies on a table. Catalog `*` in a policy means every catalog.
    pub fn row_policies<'a>(&'a self, table: &Table) -> impl Iterator<Item = Held<'a, RowPolicy>> {
        let all =
            self.roles.iter().flat_map(|role| role.row_policies.iter().map(|policy| (role.name.as_str(), policy)));
        all.filter(move |(_, policy)| policy.applies_to(table))
    }

    pub(super) fn column_policies<'a>(&'a self, table: &Table) -> impl Iterator<Item = Held<'a, ColumnPolicy>> {
        let roles = self.roles.iter();
        let all = roles.flat_map(|role| role.column_policies.iter().map(|policy| (role.name.as_str(), policy)));
        let on_table = all.filter(move |(_, policy)| table.is_matched_by(policy.tables()));
        let hash = &KEY_HASH_MASK.column;
        let shows_hash =
            |name: &Name| on_table.clone().any(|(_, it)| it.column == *hash && it.table.matches(name.as_str()));
        // A policy on the hash under one of the table's names does not speak for another.
        let brings_mask = |(_, policy): &Held<ColumnPolicy>| match &policy.table {
            pattern if pattern.is_any() => !shows_hash(&table.name.table),
            pattern => table.names().any(|name| pattern.matches(name.as_str()) && !shows_hash(name)),
        };
        let implied = table.has_had_column(hash).then(|| on_table.clone().find(brings_mask)).flatten();
        let applying = on_table.filter(move |(_, policy)| table.has_had_column(&policy.column));
        applying.chain(implied.map(|(role, _)| (role, &*KEY_HASH_MASK)))
    }

    /// A file's name can hold the value of a masked partition column, even one that has been dropped.
    pub(super) fn hides_files_of(&self, table: &Table) -> bool {
        self.holds_policy_on(table) || self.hidden_absent_column(table).is_some()
    }

    /// A column that the table has in another version, and that one of the user's policies covers there.
    fn hidden_absent_column<'a>(&self, table: &'a Table) -> Option<&'a Name> {
        let policies = || self.roles.iter().flat_map(|role| &role.column_policies);
        table.absent_columns.iter().find(|absent| {
            let column = Column::new((*absent).clone());
            policies().any(|policy| column.has_had(&policy.column) && table.is_or_will_be_matched_by(policy.tables()))
        })
    }

    /// The one mask on a column. Deny beats mask, and a name beats a wildcard.
    pub fn mask(&self, table: &Table, column: &Name) -> Result<Option<Held<'_, ColumnPolicy>>, Refusal> {
        let policies: Vec<_> = self.column_policies(table).collect();
        table.column(column).map_or(Ok(None), |column| mask_among(&policies, table, column))
    }

    pub(super) fn decide_column(&self, table: &Table, column: &Name, kind: ColumnKind) -> Decision<'_> {
        let beneath = match kind {
            ColumnKind::Stored => return self.decide_stored_column(table, column),
            // The gaps between row ids count the hidden rows.
            // In a source, a row id can be the value of a key.
            ColumnKind::Virtual if column.is("rowid") && !self.sources.contains(&table.name.catalog) => {
                self.row_policies(table).next().is_some()
            }
            ColumnKind::Virtual => self.hides_files_of(table),
        };
        if beneath { Err(Refusal::BeneathTable(table.name.clone(), column.clone())) } else { Ok(Basis::Open) }
    }

    fn decide_stored_column(&self, table: &Table, column: &Name) -> Decision<'_> {
        let was_renamed = || {
            table.columns.iter().any(|column| {
                [&column.history, &column.inherited_names, &column.lost_names, &column.former_fields]
                    .iter()
                    .any(|it| !it.is_empty())
            })
        };
        if self.mask(table, column)?.is_some() && was_renamed() {
            let rules = self.protection(table)?.unwrap_or_default().columns;
            if rules.contains(&(column.clone(), ColumnRule::Withhold)) {
                return Err(Refusal::OutdatedMask(table.name.clone(), column.clone()));
            }
        }
        Ok(Basis::Open)
    }

    /// A column that a rename or a copy has left withheld may be masked again later, so what its masks read is tied to it,
    /// and so is what another policy reads with it. Their SQL need not bind meanwhile, which leaves their words to go by.
    pub(super) fn decide_assignment(&self, table: &Table, assigned: &Name) -> Decision<'_> {
        let rules = self.protection(table)?.unwrap_or_default().columns;
        let withheld = rules.iter().filter(|(_, rule)| *rule == ColumnRule::Withhold);
        let mut policies = Mention::all(&self.roles);
        policies.retain(|policy| table.is_matched_by(policy.tables()));
        for hidden in withheld.filter_map(|(name, _)| table.column(name)) {
            let is_denied = matches!(self.mask(table, &hidden.name), Err(Refusal::DeniedColumn(..)));
            let concerns_it = |policy: &&Mention| match &policy.column {
                Some(column) if hidden.has_had(column) => true,
                _ => !is_denied && policy.words.iter().any(|word| hidden.has_had(word)),
            };
            let mut words = policies.iter().filter(concerns_it).flat_map(|policy| &policy.words);
            if words.any(|word| !hidden.has_had(word) && table.names_for(assigned).any(|name| name == word)) {
                return Err(Refusal::TiedColumn(table.name.clone(), assigned.clone(), hidden.name.clone()));
            }
        }
        Ok(Basis::Open)
    }

    pub(super) fn held_patterns(&self) -> impl Iterator<Item = TablePattern<'_>> {
        self.roles.iter().flat_map(|role| role.policies().map(|(tables, _)| tables))
    }

    pub(super) fn holds_policy_on(&self, table: &Table) -> bool {
        self.row_policies(table).next().is_some()
            || self.column_policies(table).next().is_some()
            || self.protected_original(table).is_some()
            || self.outdated_name(table).is_some()
            || self.shares_protected_rows(table, Action::Read)
    }

    /// Whether one of the user's policies could apply in the schema of this name.
    pub fn holds_policy_in(&self, schema: &TableName) -> bool {
        self.held_patterns().any(|tables| tables.matches_schema(schema))
    }

    pub fn has_grant_in(&self, catalog: &Name) -> bool {
        let name = TableName::new(catalog.as_str(), "", "");
        self.decide(&Request::Object(Object::stored(ObjectKind::Catalog, name), Action::Describe)).is_ok()
    }

    /// Whether a grant covers a stored table of this name.
    pub fn may_read(&self, table: &TableName) -> bool {
        self.decide(&Request::Object(Object::stored(ObjectKind::Table, table.clone()), Action::Read)).is_ok()
    }

    /// A staging copy is refused rather than filtered, since it may hold a masked value under another name. A wildcard's
    /// row filter covers the copy as it does any table.
    pub(super) fn protected_original(&self, table: &Table) -> Option<Name> {
        let is_named = |original: &Name| self.is_named_by_policy(&table.name.sibling(original.clone()));
        let may_hold_copies = |original: &Name| {
            let mut on_columns = self.roles.iter().flat_map(|role| &role.column_policies);
            let covers_original = |policy: &ColumnPolicy| {
                // Without ids, the original's columns are not known.
                let may_have_it =
                    table.original_columns.contains(&policy.column) || !table.has_id && policy.table.is_any();
                table.is_matched_by(policy.tables()) && may_have_it
            };
            let is_staged = original_of(&table.name.table).as_ref() == Some(original);
            is_staged && self.column_policies(table).any(|(_, policy)| !table.name.table.is(policy.table.as_str()))
                || on_columns.any(covers_original)
        };
        // That key stays when the column that it came from is dropped, and under any later name of the table.
        let mut on_columns = self.roles.iter().flat_map(|role| &role.column_policies);
        let mut names = table
            .columns
            .iter()
            .flat_map(|column| column.history.iter().chain(&column.inherited_names).chain([&column.name]));
        let has_copied_key = names.any(|name| name.as_str().to_ascii_lowercase().starts_with(COPIED_KEY))
            && on_columns.any(|policy| table.is_or_will_be_matched_by(policy.tables()));
        let original = table.originals().find(|original| is_named(original) || may_hold_copies(original));
        original.or_else(|| table.names().find_map(original_of).filter(|_| has_copied_key))
    }

    pub(super) fn is_named_by_policy(&self, name: &TableName) -> bool {
        self.held_patterns().any(|tables| !tables.table.is_any() && tables.matches(name))
    }

    /// A view leaves no trace in a plan, so a policy that names one would silently do nothing.
    pub(super) fn policy_names_view(&self, view: &TableName) -> bool {
        self.file_tables.iter().all(|table| table.name != *view) && self.is_named_by_policy(view)
    }
}

impl RowPolicy {
    pub fn applies_to(&self, table: &Table) -> bool {
        table.is_matched_by(self.tables())
    }
}

impl ColumnPolicy {
    pub fn applies_to(&self, table: &Table) -> bool {
        table.is_matched_by(self.tables()) && table.has_had_column(&self.column)
    }
}

fn mask_among<'a>(
    on_table: &[Held<'a, ColumnPolicy>],
    table: &Table,
    column: &Column,
) -> Result<Option<Held<'a, ColumnPolicy>>, Refusal> {
    let policies: Vec<_> = on_table.iter().filter(|(_, policy)| column.has_had(&policy.column)).collect();
    if policies.iter().any(|(_, policy)| policy.action == ColumnAction::Deny) {
        return Err(Refusal::DeniedColumn(table.name.clone(), column.name.clone()));
    }
    // A mask that came with one name does not give way to one that came with another.
    let (mut best, patterns) = (Vec::new(), policies.iter().map(|(_, policy)| &policy.table).collect::<Vec<_>>());
    for name in names_that_count(table, &patterns) {
        let under = || policies.iter().copied().filter(|(_, policy)| policy.table.matches(name.as_str()));
        let beats = |winner: &ColumnPolicy, loser: &ColumnPolicy| {
            winner.column == loser.column && winner.tables().precision() > loser.tables().precision()
        };
        best.extend(under().filter(|(_, policy)| !under().any(|(_, rival)| beats(rival, policy))));
    }
    let Some(&(role, mask)) = best.pop() else { return Ok(None) };
    if best.iter().any(|(_, rival)| rival.transform_sql != mask.transform_sql) {
        return Err(Refusal::RivalMasks(table.name.clone(), column.name.clone()));
    }
    Ok(Some((role, mask)))
}

/// Nobody's rename may give a word in a policy a new meaning, so a wildcard has no name for a table that has had two. To
/// a wildcard, `address.country` is in the struct `address` if the table has one.
fn qualifier(table: &Table, pattern: &Pattern) -> Option<Name> {
    if !pattern.is_any() {
        return Some(pattern.as_str().into());
    }
    let mut stems = table.names().map(|name| original_of(name).unwrap_or_else(|| name.clone()));
    stems.next().filter(|name| stems.all(|other| other == *name) && !table.has_had_column(name))
}

/// Each of these brings the policies that it would by itself. A staging name that no policy has brings those of its
/// original, or a rebuilt table would be under a wildcard that its own policy overrides.
fn names_that_count(table: &Table, patterns: &[&Pattern]) -> Vec<Name> {
    let is_named = |name: &Name| patterns.iter().any(|pattern| name.is(pattern.as_str()));
    table.names().filter_map(|name| with_originals(name).find(|it| is_named(it) || original_of(it).is_none())).collect()
}

/// The different sets of row policies that the table's names bring.
fn by_table_name<'a>(table: &Table, policies: &[&'a RowPolicy]) -> Vec<Vec<&'a RowPolicy>> {
    let (mut groups, patterns) = (Vec::new(), policies.iter().map(|policy| &policy.table).collect::<Vec<_>>());
    for name in names_that_count(table, &patterns) {
        let group: Vec<_> = policies.iter().copied().filter(|policy| policy.table.matches(name.as_str())).collect();
        if !group.is_empty() && !groups.contains(&group) {
            groups.push(group);
        }
    }
    groups
}

/// Policies call a column by its latest name, or by an earlier one among their `words` that no column has taken since.
/// A name that two columns would get goes to neither, so that a policy which uses it fails to bind. A column that the
/// policies do not name gets none, so that no word in a macro of theirs can come to mean it.
fn column_aliases(table: &Table, words: &HashSet<Name>) -> Vec<(Name, Name)> {
    let latest: HashSet<_> = table.columns.iter().map(Column::latest_name).collect();
    let wanted = table.columns.iter().map(|column| {
        let earlier = column.history.iter().find(|name| words.contains(name) && !latest.contains(name));
        earlier.filter(|_| !words.contains(column.latest_name())).unwrap_or(column.latest_name())
    });
    let wanted: Vec<_> = wanted.collect();
    let mut seen = HashSet::new();
    let shared: HashSet<_> = wanted.iter().filter(|name| !seen.insert(**name)).collect();
    let aliases = table.columns.iter().zip(&wanted).enumerate().map(|(index, (column, name))| {
        (
            column.name.clone(),
            if shared.contains(name) || !words.contains(*name) || column.lost_names.contains(name) {
                format!(" qod {index}").into()
            } else {
                (*name).clone()
            },
        )
    });
    aliases.filter(|(name, alias)| name != alias).collect()
}
