//! Decisions, set against a model that is too simple to be wrong, and the corners that SQL tests reach less easily.

use crate::surface::Kind;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::*;

const CATALOGS: [&str; 4] = ["own", "OWN", "source", "__ducklake_metadata_own"];
const PARTS: [&str; 5] = ["a", "A", "b", "é", "É"];

fn verdict(role: Role) -> Verdict {
    Verdict { databases: vec!["own".into()], sources: vec!["source".into()], roles: vec![role], ..Verdict::default() }
}

fn table(name: &str) -> TableName {
    TableName::new("own", "main", name)
}

fn grant(table: &str, verb: Verb) -> Grant {
    Grant { catalog: "own".into(), schema: "main".into(), table: table.into(), verb }
}

fn column_policy(table: &str, mask: Option<&str>) -> ColumnPolicy {
    ColumnPolicy {
        catalog: Pattern::any(),
        schema: Pattern::any(),
        table: table.into(),
        column: "c".into(),
        action: if mask.is_some() { ColumnAction::Mask } else { ColumnAction::Deny },
        transform_sql: mask.map(str::to_owned),
    }
}

fn any_grant() -> impl Strategy<Value = Grant> {
    let pattern = |names: &[&'static str]| prop::sample::select([names, &["*"]].concat()).prop_map(Pattern::from);
    let verb = prop::sample::select(vec![Verb::Ro, Verb::Rw, Verb::Ddl, Verb::All]);
    (pattern(&CATALOGS), pattern(&PARTS), pattern(&PARTS), verb).prop_map(|(catalog, schema, table, verb)| Grant {
        catalog,
        schema,
        table,
        verb,
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn grants_agree_with_the_model(permissions in prop::collection::vec(any_grant(), 0..8)) {
        let verdict = verdict(Role { permissions: permissions.clone(), ..Role::default() });
        let actions = [(Action::Read, "RO RW ALL"), (Action::Write, "RW ALL"), (Action::Alter, "DDL ALL")];
        for (catalog, schema, name) in CATALOGS.iter().flat_map(|c| PARTS.map(|s| PARTS.map(|t| (*c, s, t)))).flatten() {
            for (action, verbs) in actions {
                let same = |pattern: &Pattern, name: &str| pattern.as_str().eq_ignore_ascii_case(name);
                let expected = !catalog.starts_with("__") && permissions.iter().any(|grant| {
                    (same(&grant.catalog, catalog) || grant.catalog.is_any() && catalog != "source")
                        && (same(&grant.schema, schema) || grant.schema.is_any())
                        && (same(&grant.table, name) || grant.table.is_any())
                        && verbs.split(' ').any(|verb| verb == grant.verb.as_str())
                });
                let name = TableName::new(catalog, schema, name);
                let object = Object { kind: ObjectKind::Table, place: Place::of_catalog(catalog), name };
                prop_assert_eq!(verdict.decide(&Request::Object(object, action)).is_ok(), expected);
            }
        }
    }
}

#[test]
fn deny_beats_mask_and_a_name_beats_a_wildcard() {
    let rule = |policies: &[(&str, Option<&str>)]| {
        let column_policies = policies.iter().map(|(table, mask)| column_policy(table, *mask)).collect();
        let verdict = verdict(Role { column_policies, ..Role::default() });
        let table = Table::named(table("t"), ["c".into()]);
        verdict.mask(&table, &"C".into()).map(|mask| mask.and_then(|(_, policy)| policy.transform_sql.clone()))
    };
    assert_eq!(rule(&[("other", Some("1"))]), Ok(None));
    assert_eq!(rule(&[("t", Some("1")), ("*", Some("2")), ("*", Some("3"))]), Ok(Some("1".into())));
    assert_eq!(rule(&[("t", Some("1")), ("t", Some("1"))]), Ok(Some("1".into())));
    assert_eq!(rule(&[("t", Some("1")), ("t", Some("2"))]), Err(Refusal::RivalMasks(table("t"), "c".into())));
    assert_eq!(rule(&[("t", Some("1")), ("*", None)]), Err(Refusal::DeniedColumn(table("t"), "c".into())));
}

#[test]
fn a_rename_gains_nothing() {
    let permissions = vec![grant("*", Verb::Ddl), grant("mine", Verb::Rw), grant("shown", Verb::Ro)];
    let verdict = verdict(Role { permissions, ..Role::default() });
    let rename = |from: &str, to: &str| {
        verdict.decide(&Request::Rename { from: Object::stored(ObjectKind::Table, table(from)), to: to.into() }).err()
    };
    assert_eq!(rename("secret", "other"), Some(Refusal::Verb { object: table("secret"), needs: "RO" }));
    assert_eq!(rename("shown", "mine"), Some(Refusal::RenameGains(table("shown"), "mine".into())));
    assert_eq!(rename("mine", "other"), None);
}

#[test]
fn what_a_policy_reads_is_changed_only_by_those_who_could_do_as_much_without_it() {
    let guarded = Role { row_policies: vec![row_policy("pay", "id IN (FROM acl)")], ..Role::default() };
    let may = |permissions: &[Grant], holds: bool, kind, action| {
        let role = Role { permissions: permissions.to_vec(), ..if holds { guarded.clone() } else { Role::default() } };
        let verdict = Verdict { mentions: Mention::all([&guarded]), ..verdict(role) };
        verdict.policies_that_must_not_read(&Object::stored(kind, table("acl")), action).is_empty()
    };
    let everywhere = |catalog: &str| Grant { catalog: catalog.into(), schema: Pattern::any(), ..grant("*", Verb::All) };
    for (permissions, holds, changes_rows, defines_code) in [
        (&[grant("*", Verb::Ddl)][..], false, false, false),
        (&[grant("*", Verb::All)], true, false, false),
        (&[grant("*", Verb::All)], false, true, false),
        (&[grant("*", Verb::Ddl), grant("pay", Verb::Ro)], false, false, false),
        (&[grant("acl", Verb::All)], true, true, false),
        (&[everywhere("own")], false, true, false),
        (&[everywhere("own"), everywhere("source")], false, true, true),
        (&[everywhere("own"), everywhere("source")], true, false, false),
    ] {
        assert_eq!(may(permissions, holds, ObjectKind::Table, Action::Create), changes_rows, "{permissions:?}");
        assert_eq!(may(permissions, holds, ObjectKind::View, Action::Create), defines_code, "{permissions:?}");
    }
}

#[test]
fn a_policy_calls_nothing_that_shows_the_session() {
    let calls =
        |kind, name: &str| verdict(Role::default()).decide_for_policy(&Request::Engine(kind, name.into())).is_ok();
    assert!(calls(Kind::TableFunction, "qod_whoami") && calls(Kind::Scalar, "now"));
    for name in ["duckdb_variables", "duckdb_prepared_statements", "qod_explain_access", "qod_preview", "qod_upload"] {
        assert!(!calls(Kind::TableFunction, name), "{name}");
    }
    assert!(!calls(Kind::Scalar, "current_query") && !calls(Kind::Scalar, "in_search_path"));
}

#[test]
fn a_policy_reads_none_of_a_sources_system_tables() {
    let reads = |schema, name| {
        let object = Object::stored(ObjectKind::Table, TableName::new("source", schema, name));
        verdict(Role::default()).decide_for_policy(&Request::Object(object, Action::Read)).is_ok()
    };
    assert!(reads("public", "acl") && reads("main", "acl"));
    assert!(
        !reads("pg_catalog", "pg_proc") && !reads("information_schema", "routines") && !reads("main", "sqlite_master")
    );
}

#[test]
fn a_path_cannot_leave_its_prefix() {
    for path in ["/in", "/in/a.csv", "/in/**/*.csv", "/in/a?.csv"] {
        assert!(within("/in/", path), "{path}");
    }
    for path in ["/inner/a", "/in/../a", "/in/a\\..\\..\\b", "in/a", "/i*/a", "file:///in/a", "/in/a\0"] {
        assert!(!within("/in/", path), "{path}");
    }
    assert!(within("s3://bucket/in", "s3://bucket/in/a"));
    assert!(!within("s3://bucket/in", "s3://bucket/in/a?s3_endpoint=elsewhere"));
    assert!(!within("", "/a"));
}

#[test]
fn a_faulty_role_says_what_is_wrong() {
    let role = Role {
        permissions: vec![grant("sales_*", Verb::Ro), grant("orders ", Verb::Ro)],
        column_policies: vec![ColumnPolicy { action: ColumnAction::Mask, ..column_policy("t", None) }],
        file_grants: vec![FileGrant { prefix: "relative/".into(), verb: Verb::Ro }],
        ..Role::default()
    };
    let faults = role.validate().join("\n");
    for cause in ["whole name", "`orders ` starts or ends with a space", "needs transformSql", "absolute folder"] {
        assert!(faults.contains(cause), "{faults}");
    }
}

#[test]
fn a_parquet_source_is_read_as_tables_and_never_changed() {
    let name = TableName::new("source", "main", "t");
    let all = Grant { catalog: "source".into(), ..grant("*", Verb::All) };
    let file_tables = vec![FileTable { name: name.clone(), path: "s3://b/t/*.parquet".into() }];
    let verdict = Verdict { file_tables, ..verdict(Role { permissions: vec![all], ..Role::default() }) };
    let file = |used| verdict.decide(&Request::File("s3://b/t/*.parquet".into(), used)).is_ok();
    assert_eq!([FileUse::PlainScan, FileUse::Read, FileUse::Write].map(file), [true, false, false]);
    let replace = Request::Object(Object::stored(ObjectKind::View, name), Action::Alter);
    assert_eq!(verdict.decide(&replace), Err(Refusal::ReadOnlySource("source".into())));
}

fn row_policy(table: &str, sql: &str) -> RowPolicy {
    RowPolicy { catalog: Pattern::any(), schema: "main".into(), table: table.into(), predicate_sql: sql.into() }
}

/// The first name of the table, and of each column, is the one that the statement sees. A column's others are its history.
fn renamed(names: &[&str], columns: &[&[&str]]) -> Table {
    let all = |names: &[&str]| names.iter().copied().map(Name::from).collect();
    let columns = columns.iter().map(|names| Column {
        history: all(&names[1..]),
        is_name_recorded: true,
        ..Column::new(names[0].into())
    });
    Table {
        has_id: true,
        is_name_recorded: true,
        other_names: all(&names[1..]),
        columns: columns.collect(),
        ..Table::named(table(names[0]), [])
    }
}

/// With ` | ` between alternatives, and ` & ` between their groups.
fn filters_on(verdict: &Verdict, table: &Table) -> String {
    let groups = verdict.protection(table).unwrap().unwrap_or_default().filters.into_iter();
    Vec::from_iter(groups.map(|group| Vec::from_iter(group.into_iter().map(|it| it.sql)).join(" | "))).join(" & ")
}

#[test]
fn no_rename_changes_what_a_policy_calls_its_table() {
    let qualifier = |pattern, names: &[&str], columns: &[&[&str]]| {
        let verdict = verdict(Role { row_policies: vec![row_policy(pattern, "a")], ..Role::default() });
        verdict.protection(&renamed(names, columns)).unwrap().unwrap().filters.remove(0).remove(0).qualifier
    };
    assert_eq!(qualifier("t", &["u", "t"], &[&["t"]]), Some("t".into()));
    assert_eq!(qualifier("*", &["t", "t__dbt_tmp"], &[]), Some("t".into()));
    assert_eq!([qualifier("*", &["t", "u"], &[]), qualifier("*", &["t"], &[&["t"]])], [None, None]);
}

#[test]
fn a_new_name_never_shows_more_rows() {
    let filters = |policies: &[(&str, &str)], names: &[&str]| {
        let row_policies = policies.iter().map(|(table, sql)| row_policy(table, sql)).collect();
        filters_on(&verdict(Role { row_policies, ..Role::default() }), &renamed(names, &[]))
    };
    assert_eq!(filters(&[("t", "a")], &["old", "t"]), "a");
    assert_eq!(filters(&[("t", "a"), ("u", "b"), ("*", "c")], &["u", "t"]), "b | c & a | c");
    assert_eq!(filters(&[("t", "a"), ("*", "c")], &["other", "t"]), "c & a | c");
    // A staging name adds nothing, so a rebuilt table reads as it did.
    assert_eq!(filters(&[("t", "a"), ("*", "c")], &["t", "t__dbt_tmp"]), "a | c");
    assert_eq!(filters(&[("t", "a")], &["other"]), "");
}

#[test]
fn a_column_rule_follows_its_field() {
    let protect = |mask, columns: &[&[&str]]| {
        let verdict = verdict(Role { column_policies: vec![column_policy("t", mask)], ..Role::default() });
        let protection = verdict.protection(&renamed(&["t"], columns)).unwrap().unwrap();
        (protection.columns, protection.column_aliases)
    };
    let mask = PolicyExpression { sql: "f(c)".into(), qualifier: Some("t".into()) };
    let masked = |name: &str| (Name::from(name), ColumnRule::Mask(mask.clone()));
    let alias = |name: &str, alias: &str| (Name::from(name), Name::from(alias));
    // In the past it was `a`, and since it was `c` it has been renamed again.
    assert_eq!(protect(None, &[&["a", "d", "c", "a"], &["b"]]).0, [("a".into(), ColumnRule::Withhold)]);
    assert_eq!(protect(Some("f(c)"), &[&["a", "c", "a"]]), (vec![masked("a")], vec![alias("a", "c")]));
    assert_eq!(protect(Some("f(c)"), &[&["d", "d", "c"]]), (vec![masked("d")], vec![alias("d", "c")]));
    // Another column has taken its name, and the mask would read that one.
    assert_eq!(protect(Some("f(c)"), &[&["d", "d", "c"], &["c"]]).0, [("d".into(), ColumnRule::Withhold), masked("c")]);
    // Both came to be called `c`, so neither is.
    assert_eq!(protect(Some("f(c)"), &[&["a", "c", "a"], &["c"]]).1, [alias("a", " qod 0"), alias("c", " qod 1")]);
}

#[test]
fn a_staging_copy_is_refused_and_a_backup_is_filtered() {
    let verdict = verdict(Role { row_policies: vec![row_policy("m", "a")], ..Role::default() });
    for name in ["m__dbt_tmp", "M__DBT_TMP_20240101", "m__dbt_tmp120000", "m__dbt_backup", "m__tmp"] {
        let refusal = Refusal::StagingCopy(table(name), "m".into());
        assert_eq!(verdict.protection(&renamed(&[name], &[])), Err(refusal));
    }
    assert!(verdict.protection(&renamed(&["moved", "m__tmp"], &[])).is_err());
    assert_eq!(filters_on(&verdict, &renamed(&["m__dbt_backup", "m"], &[])), "a");
    assert_eq!(filters_on(&verdict, &renamed(&["old", "m", "m__tmp"], &[])), "a");
    for names in [&["m__tmp", "m"][..], &["m__dbt_tmp", "swapped", "m"], &["kept", "m__tmp", "m"]] {
        assert!(matches!(verdict.protection(&renamed(names, &[])), Err(Refusal::StagingCopy(..))), "{names:?}");
    }
    for name in ["m__items", "n__dbt_tmp", "__tmp"] {
        assert_eq!(verdict.protection(&renamed(&[name], &[])), Ok(None));
    }
}

#[test]
fn a_wildcard_mask_locks_only_tables_that_have_its_column() {
    let verdict = verdict(Role { column_policies: vec![column_policy("*", Some("1"))], ..Role::default() });
    for used in [TableUse::Redefine, TableUse::Explain] {
        let allowed =
            |column| verdict.decide(&Request::Table(Arc::new(renamed(&["t"], &[column])), used.clone())).is_ok();
        assert_eq!([&["a"][..], &["c"], &["a", "a", "c"]].map(allowed), [true, false, false]);
    }
}

#[test]
fn only_a_grant_by_name_changes_what_ones_policy_reads() {
    let role = Role {
        permissions: vec![grant("*", Verb::All), grant("named", Verb::Rw)],
        row_policies: vec![row_policy("t", "a IN (FROM u)"), row_policy("v", "a = 1")],
        ..Role::default()
    };
    let to_check = |name, action| {
        let verdict = Verdict { mentions: Mention::all([&role]), ..verdict(role.clone()) };
        verdict.policies_that_must_not_read(&Object::stored(ObjectKind::Table, table(name)), action).len()
    };
    assert_eq!([to_check("u", Action::Write), to_check("named", Action::Alter), to_check("v", Action::Write)], [1; 3]);
    assert_eq!([to_check("u", Action::Read), to_check("named", Action::Write)], [0; 2]);
}

#[test]
fn a_listing_holds_until_a_grant_goes_or_a_policy_comes() {
    let holding = |tables: &[&str], row_policies| {
        let permissions = tables.iter().map(|table| grant(table, Verb::Ro)).collect();
        verdict(Role { permissions, row_policies, ..Role::default() })
    };
    let (one, two) = (holding(&["a"], vec![]), holding(&["b", "a"], vec![]));
    let filtered = holding(&["a"], vec![row_policy("a", "id = 1")]);
    let superuser = Verdict { identity: Identity { superuser: true, ..Identity::default() }, ..Verdict::default() };
    for (less, more) in [(&one, &two), (&filtered, &one), (&two, &superuser)] {
        assert!(more.lists_as_much_as(less));
        assert!(!less.lists_as_much_as(more));
    }
}

#[test]
fn without_ids_no_rename_leads_from_a_wildcard_to_a_lenient_name() {
    let role = Role { row_policies: vec![row_policy("*", "id = 1"), row_policy("open", "true")], ..Role::default() };
    let identity = Identity { superuser: true, ..Identity::default() };
    let anyone = Verdict { identity, mentions: Mention::all([&role]), ..Verdict::default() };
    let may_rename = |from, to: &str| {
        anyone.decide(&Request::Table(Arc::new(Table::named(table(from), [])), TableUse::Rename(to.into()))).is_ok()
    };
    assert!(may_rename("pay", "wages") && may_rename("pay", "pay__backup") && may_rename("open__tmp", "open"));
    assert!(!may_rename("pay", "open") && !may_rename("pay", "open__tmp") && !may_rename("pay__tmp", "open"));
}
