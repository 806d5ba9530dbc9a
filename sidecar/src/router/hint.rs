//! Guesses from its tokens what a statement will do. The node decides on the bound plan; this only saves it a trip.

use std::hash::{DefaultHasher, Hasher};

use qod_protocol::link::Class;
use qod_protocol::sql::{Token, tokens};

/// More tables than this say no more about where a statement should run.
const MOST_TABLES: usize = 16;
/// Enough to read `CREATE OR REPLACE LOCAL TEMPORARY TABLE`.
const OPENING_TOKENS: usize = 6;

const QUERIES: &[&str] =
    &["select", "from", "values", "table", "with", "show", "describe", "desc", "summarize", "pivot", "unpivot"];
/// Those that may follow `WITH`.
const CHANGES: &[&str] = &["insert", "update", "delete", "merge"];
const BULK_CHANGES: &[&str] = &["truncate", "copy"];
const DEFINITIONS: &[&str] = &["create", "alter", "drop", "comment"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionVerb {
    Begin { read_only: bool },
    Commit,
    Rollback,
}

#[derive(Clone, Debug, Default)]
pub struct Hint {
    pub class: Class,
    pub statements: usize,
    /// Running it twice could change data twice. True of whatever is not recognised.
    pub may_write: bool,
    /// It may change a setting, open a transaction or leave something on its connection.
    pub stateful: bool,
    /// It holds a `COMMIT`.
    pub commits: bool,
    /// It holds a `COMMIT` or a `ROLLBACK`.
    pub ends_transaction: bool,
    /// A write follows that, with no `BEGIN` between them.
    pub writes_after_end: bool,
    /// The last of its transaction statements so far ends one.
    has_ended: bool,
    /// It ends in a statement that is no read, and that would wait until an earlier one's rows are fetched.
    pub acts_after_rows: bool,
    may_return_rows: bool,
    /// It does no more than choose the session's schema.
    pub chooses_schema: bool,
    /// Set when the SQL is one such statement and no more.
    pub verb: Option<TransactionVerb>,
    /// Hashes of the names that follow FROM and JOIN.
    pub tables: Vec<u64>,
}

impl Hint {
    pub fn of(sql: &str) -> Self {
        let mut hint = Self::default();
        let mut tokens = tokens(sql).peekable();
        while tokens.peek().is_some() {
            hint.add(tokens.by_ref().take_while(|token| *token != Token::Symbol(';')));
        }
        hint.verb = hint.verb.filter(|_| hint.statements == 1);
        hint.chooses_schema &= hint.statements == 1;
        hint
    }

    /// A `USE` or a `SET` has no part in a transaction.
    pub fn only_sets(&self) -> bool {
        self.class == Class::Session && !self.may_write
    }

    fn add<'a>(&mut self, statement: impl Iterator<Item = Token<'a>>) {
        let mut opening = Vec::new();
        let mut names_a_write = false;
        let mut table = TableName::Absent;
        for token in statement.skip_while(|token| *token == Token::Symbol('(')) {
            if opening.len() < OPENING_TOKENS {
                opening.push(token);
            }
            names_a_write |= token.is_any(CHANGES);
            table = self.follow(table, token);
        }
        self.follow(table, Token::Symbol(';'));
        let Some((first, rest)) = opening.split_first() else { return };
        let explained = rest.iter().find(|token| !token.is_any(&["analyze", "analyse"]));
        let opens_with = |keywords| rest.iter().any(|token| token.is_any(keywords));

        let (class, may_write, stateful) = if first.is_any(&["with", "explain"]) && names_a_write {
            (Class::Write, true, false)
        } else if first.is_any(QUERIES)
            || (first.is_any(&["explain"]) && explained.is_some_and(|word| word.is_any(QUERIES)))
        {
            (Class::Read, false, false)
        } else if first.is_any(CHANGES) || first.is_any(BULK_CHANGES) {
            (Class::Write, true, false)
        } else if first.is_any(DEFINITIONS) && !opens_with(&["temp", "temporary"]) {
            (Class::Ddl, true, false)
        } else {
            (Class::Session, !first.is_any(&["use", "set", "reset"]) || opens_with(&["variable"]), true)
        };
        self.class = self.class.max(class);
        self.statements += 1;
        self.may_write |= may_write;
        self.stateful |= stateful;
        self.commits |= first.is_any(&["commit", "end"]);
        let ends = first.ends_transaction();
        self.ends_transaction |= ends;
        let begins = first.is_any(&["begin", "start"]);
        self.acts_after_rows = self.may_return_rows && class != Class::Read;
        self.may_return_rows |= class == Class::Read || may_write && !begins && !ends;
        self.has_ended &= !begins;
        self.writes_after_end |= self.has_ended && may_write && !ends;
        self.has_ended |= ends;
        self.chooses_schema =
            first.is_any(&["use"]) || (first.is_any(&["set", "reset"]) && opens_with(&["schema", "search_path"]));
        self.verb = transaction_verb(*first, rest);
    }

    fn follow<'a>(&mut self, table: TableName<'a>, token: Token<'a>) -> TableName<'a> {
        match (table, token) {
            (TableName::Expected, Token::Word(name) | Token::Quoted(name)) => return TableName::Part(name),
            (TableName::Part(_), Token::Symbol('.')) => return TableName::Expected,
            // A function call.
            (TableName::Part(_), Token::Symbol('(')) => {}
            (TableName::Part(name), _) if self.tables.len() < MOST_TABLES => {
                let mut hasher = DefaultHasher::new();
                name.bytes().for_each(|byte| hasher.write_u8(byte.to_ascii_lowercase()));
                self.tables.push(hasher.finish());
            }
            _ => {}
        }
        let another = matches!((table, token), (TableName::Part(_), Token::Symbol(',')));
        if another || token.is_any(&["from", "join"]) { TableName::Expected } else { TableName::Absent }
    }
}

#[derive(Clone, Copy)]
enum TableName<'a> {
    Absent,
    Expected,
    Part(&'a str),
}

/// Only the exact forms: anything else goes to a node, which parses it properly.
fn transaction_verb(first: Token, rest: &[Token]) -> Option<TransactionVerb> {
    let rest = match rest {
        [noise, rest @ ..] if noise.is_any(&["transaction", "work"]) => rest,
        _ => rest,
    };
    let begins = first.is_any(&["begin", "start"]);
    match rest {
        [] if begins => Some(TransactionVerb::Begin { read_only: false }),
        [] if first.is_any(&["commit", "end"]) => Some(TransactionVerb::Commit),
        [] if first.is_any(&["rollback", "abort"]) => Some(TransactionVerb::Rollback),
        [read, mode] if begins && read.is_any(&["read"]) && mode.is_any(&["only", "write"]) => {
            Some(TransactionVerb::Begin { read_only: mode.is_any(&["only"]) })
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn classifies_by_the_opening_of_each_statement() {
        for (sql, class, may_write, stateful) in [
            (
                "\u{feff} -- insert\r\n(SeLeCt 'a;delete', \"b;drop\", $x$;update$x$, e'\\';copy')",
                Class::Read,
                false,
                false,
            ),
            ("/* /* ; */ insert */ FROM t;;", Class::Read, false, false),
            ("WITH a AS (SELECT $1) SELECT comment FROM a", Class::Read, false, false),
            ("WITH a AS (SELECT 1) INSERT INTO t FROM a", Class::Write, true, false),
            ("EXPLAIN ANALYZE DELETE FROM t", Class::Write, true, false),
            ("EXPLAIN ANALYZE SELECT 1", Class::Read, false, false),
            ("EXPLAIN ANALYZE EXECUTE p", Class::Session, true, true),
            ("SELECT 1; DROP TABLE t", Class::Ddl, true, false),
            ("CREATE OR REPLACE TEMP TABLE t (a INT)", Class::Session, true, true),
            ("USE s", Class::Session, false, true),
            ("frobnicate", Class::Session, true, true),
        ] {
            let hint = Hint::of(sql);
            assert_eq!((hint.class, hint.may_write, hint.stateful), (class, may_write, stateful), "{sql}");
        }
    }

    #[test]
    fn knows_when_a_statement_waits_behind_rows() {
        for sql in ["FROM t; COMMIT", "EXECUTE p; SET a = 1", "BEGIN; FROM t; CREATE TEMP TABLE u (a INT)"] {
            assert!(Hint::of(sql).acts_after_rows, "{sql}");
        }
        for sql in ["FROM t", "COMMIT; BEGIN; USE s; EXECUTE p", "FROM t; COMMIT; FROM u"] {
            assert!(!Hint::of(sql).acts_after_rows, "{sql}");
        }
    }

    #[test]
    fn only_a_lone_exact_statement_is_a_transaction_verb() {
        assert_eq!(Hint::of("begin transaction read only;").verb, Some(TransactionVerb::Begin { read_only: true }));
        assert_eq!(Hint::of("/* dbt */ END").verb, Some(TransactionVerb::Commit));
        for sql in ["ROLLBACK TO a", "SELECT 1; COMMIT", "BEGIN; SELECT 1", "BEGIN nonsense"] {
            assert_eq!(Hint::of(sql).verb, None, "{sql}");
        }
    }

    #[test]
    fn a_table_is_known_however_it_is_written() {
        let tables = Hint::of("FROM orders, nation").tables;
        assert_eq!(tables.len(), 2);
        assert_eq!(Hint::of("SELECT 1 FROM s.\"Orders\" o JOIN NATION ON true JOIN range(3) ON true").tables, tables);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_write_is_seen_after_any_text_and_never_inside_a_string(text in "[-;'\"$/*\\\\eé\u{a0}\n a1]{0,24}") {
            let quoted = format!("SELECT '{}'", text.replace('\'', "''"));
            prop_assert!(!Hint::of(&quoted).may_write);
            let then_a_write = format!("{quoted}; DELETE FROM t; {text}");
            prop_assert!(Hint::of(&then_a_write).may_write);
        }
    }
}
