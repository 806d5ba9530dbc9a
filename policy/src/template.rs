//! A policy's SQL with its `${…}` placeholders, which become parameters so that no value is ever read as SQL.

use std::collections::HashSet;

use crate::surface::{self, Kind};
use crate::{Identity, Name};

/// Stands before the first token and after the last.
const EDGE: &Token<'static> = &Token::Blank("");
/// No macro can be called by one of these without quotes or a schema.
const KEYWORDS_BEFORE_PARENTHESES: &str = "and any between case cast coalesce decimal else exists if ifnull in not numeric on or then try \
    try_cast varchar when where";

/// The parameters are called `$qod_0`, `$qod_1` and so on.
const PARAMETER: &str = "qod_";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Placeholder {
    User,
    Tenant,
    Roles,
    Groups,
}

#[derive(Debug, PartialEq, Eq)]
enum Token<'a> {
    Word(&'a str),
    QuotedName(&'a str),
    Placeholder(Placeholder),
    /// White space or a comment.
    Blank(&'a str),
    Other(&'a str),
}

impl Token<'_> {
    fn name(&self) -> Option<Name> {
        match self {
            Self::Word(word) => Some(Name::from(*word)),
            Self::QuotedName(quoted) => Some(quoted[1..quoted.len() - 1].replace("\"\"", "\"").into()),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TemplateError {
    #[error("it is empty")]
    Empty,
    #[error("`{0}` is never closed")]
    Unclosed(&'static str),
    #[error("a `)` closes nothing")]
    Unopened,
    #[error("unknown placeholder `${{{0}}}`, expected one of ${{user}}, ${{tenant}}, ${{roles}}, ${{groups}}")]
    UnknownPlaceholder(String),
    #[error("a placeholder is a value, not text: join it to the string {0} with ||")]
    PlaceholderInString(String),
    /// DuckDB would end it elsewhere than this reader does.
    #[error("a policy cannot hold {0}")]
    Unsupported(&'static str),
}

#[derive(Debug)]
pub struct Template<'a>(Vec<Token<'a>>);

impl<'a> Template<'a> {
    pub fn parse(sql: &'a str) -> Result<Self, TemplateError> {
        let (mut rest, mut tokens) = (sql, Vec::new());
        while !rest.is_empty() {
            let (token, length) = next_token(rest)?;
            tokens.push(token);
            rest = &rest[length..];
        }
        if tokens.iter().all(|token| matches!(token, Token::Blank(_))) {
            return Err(TemplateError::Empty);
        }
        // It is parsed inside brackets, and DuckDB would silently drop what came after those were closed.
        let depth = tokens.iter().try_fold(0_usize, |depth, token| match token {
            Token::Other("(") => Some(depth + 1),
            Token::Other(")") => depth.checked_sub(1),
            _ => Some(depth),
        });
        match depth {
            Some(0) => Ok(Self(tokens)),
            Some(_) => Err(TemplateError::Unclosed("(")),
            None => Err(TemplateError::Unopened),
        }
    }

    /// Every word that could name a table or a column.
    pub fn names(&self) -> impl Iterator<Item = Name> {
        self.0.iter().filter_map(Token::name)
    }

    /// The names that a dot follows wherever they stand.
    pub fn qualifiers(&self) -> Vec<Name> {
        let followers = self.0.iter().skip(1).map(Some).chain([None]);
        let undotted = self.0.iter().zip(followers).filter(|(_, next)| *next != Some(&Token::Other(".")));
        let undotted: HashSet<_> = undotted.filter_map(|(token, _)| token.name()).collect();
        self.names().filter(|name| !undotted.contains(name)).collect()
    }

    pub fn uncalled_names(&self) -> impl Iterator<Item = Name> {
        self.uncalled().into_iter().filter_map(|(_, token)| token.name())
    }

    /// The names that follow no dot and are no call, each with whether it is in quotes.
    pub fn unqualified_names(&self) -> impl Iterator<Item = (Name, bool)> {
        let alone = self.uncalled().into_iter().filter(|(before, _)| **before != Token::Other("."));
        alone.filter_map(|(_, token)| Some((token.name()?, matches!(token, Token::QuotedName(_)))))
    }

    /// The names that are no call, each after the one that qualifies it, if any.
    pub fn references(&self) -> Vec<(Option<Name>, Name)> {
        let tokens = [vec![EDGE], self.without_blanks()].concat();
        let uncalled = tokens.windows(4).filter(|four| *four[3] != Token::Other("("));
        let qualifier = |four: &[&Token<'_>]| four[0].name().filter(|_| *four[1] == Token::Other("."));
        uncalled.filter_map(|four| Some((qualifier(four), four[2].name()?))).collect()
    }

    /// The tokens that no `(` follows, each after the one before it.
    fn uncalled(&self) -> Vec<(&Token<'a>, &Token<'a>)> {
        let tokens = self.without_blanks();
        tokens.windows(3).filter(|three| *three[2] != Token::Other("(")).map(|three| (three[0], three[1])).collect()
    }

    /// With an edge at each end.
    fn without_blanks(&self) -> Vec<&Token<'a>> {
        let tokens = self.0.iter().filter(|token| !matches!(token, Token::Blank(_)));
        [EDGE].into_iter().chain(tokens).chain([EDGE]).collect()
    }

    /// False only if it has no subquery and calls nothing but built-in functions.
    pub fn may_read_stored_objects(&self) -> bool {
        let has_subquery = self.without_blanks().windows(2).any(|two| match two {
            [Token::Word(before), Token::Word(word)] if word.eq_ignore_ascii_case("from") => {
                !before.eq_ignore_ascii_case("distinct")
            }
            _ => two[1].name().is_some_and(|word| marks_subquery(&word)),
        });
        has_subquery || self.may_call_stored_macro()
    }

    pub fn may_call_stored_macro(&self) -> bool {
        // A node does not load Quack, so a stored macro can have the name of one of its functions.
        let is_quacks = |word: &str| word.eq_ignore_ascii_case("whoami") || word.to_lowercase().starts_with("quack_");
        let is_built_in = |word: &str| {
            !is_quacks(word) && [Kind::Scalar, Kind::Macro].iter().any(|kind| surface::classify(*kind, word).is_some())
        };
        let is_keyword = |word: &str| KEYWORDS_BEFORE_PARENTHESES.split(' ').any(|it| word.eq_ignore_ascii_case(it));
        self.without_blanks().windows(3).any(|three| match three {
            [Token::Other("."), Token::Word(word), Token::Other("(")] => !is_built_in(word),
            [_, Token::Word(word), Token::Other("(")] => {
                !is_built_in(word) && !is_keyword(word) && !marks_subquery(&(*word).into())
            }
            [_, Token::QuotedName(_), Token::Other("(")] => true,
            _ => false,
        })
    }

    /// Whether it has a call or a subquery. Only the catalog can tell if a function with a built-in's name is a stored one.
    pub fn has_parentheses(&self) -> bool {
        self.0.contains(&Token::Other("("))
    }

    /// The SQL with a parameter for each value, which is appended to `values`.
    ///
    /// A list is spread out inside `IN (…)` and `[…]`, where an empty one is NULL; elsewhere it is a `VARCHAR[]`.
    pub fn render(&self, identity: &Identity, values: &mut Vec<String>) -> String {
        let mut parameters = |items: &[String]| {
            let names = items.iter().map(|item| {
                values.push(item.clone());
                format!("${PARAMETER}{}", values.len() - 1)
            });
            names.collect::<Vec<_>>().join(", ")
        };
        let (mut sql, mut after_in, mut brackets) = (String::new(), false, Vec::new());
        for token in &self.0 {
            match *token {
                Token::Placeholder(Placeholder::User) => sql += &spaced(&parameters(one(&identity.user))),
                Token::Placeholder(Placeholder::Tenant) => sql += &spaced(&parameters(one(&identity.tenant))),
                Token::Placeholder(list) => {
                    let items = if list == Placeholder::Roles { &identity.roles } else { &identity.groups };
                    sql += &spaced(&match (brackets.last(), parameters(items)) {
                        (Some(true), spread) if spread.is_empty() => "NULL::VARCHAR".to_owned(),
                        (Some(true), spread) => spread,
                        (_, spread) => format!("CAST([{spread}] AS VARCHAR[])"),
                    });
                }
                Token::Word(text) | Token::QuotedName(text) | Token::Blank(text) | Token::Other(text) => sql += text,
            }
            match *token {
                Token::Other("(") => brackets.push(after_in),
                Token::Other("[") => brackets.push(true),
                Token::Other(")" | "]") => drop(brackets.pop()),
                // `IN (SELECT …)` holds a query, not a list.
                Token::Word(word) if ["select", "from"].iter().any(|start| word.eq_ignore_ascii_case(start)) => {
                    brackets.last_mut().into_iter().for_each(|spreads| *spreads = false);
                }
                _ => {}
            }
            if !matches!(token, Token::Blank(_)) {
                after_in = matches!(token, Token::Word(word) if word.eq_ignore_ascii_case("in"));
            }
        }
        sql
    }
}

fn one(value: &String) -> &[String] {
    std::slice::from_ref(value)
}

fn spaced(sql: &str) -> String {
    format!(" {sql} ")
}

fn next_token(sql: &str) -> Result<(Token<'_>, usize), TemplateError> {
    let closed_by = |open: &'static str, close: &str| {
        let inside = sql[open.len()..].find(close).ok_or(TemplateError::Unclosed(open))?;
        Ok(&sql[..open.len() + inside + close.len()])
    };
    let run_of = |belongs: fn(char) -> bool| &sql[..sql.find(|c| !belongs(c)).unwrap_or(sql.len())];
    let in_word = |c: char| c.is_alphanumeric() || c == '_';

    let (text, token): (&str, fn(&str) -> Token<'_>) = if sql.starts_with("${") {
        let text = closed_by("${", "}")?;
        return Ok((Token::Placeholder(placeholder(text)?), text.len()));
    } else if sql.starts_with('\'') {
        let text = quoted(sql, "'")?;
        let inside = &text[1..text.len() - 1];
        if !inside.contains("${") {
            return Ok((Token::Other(text), text.len()));
        }
        // `'${user}'` can only mean the value.
        let whole = placeholder(inside).map_err(|_| TemplateError::PlaceholderInString(text.to_owned()))?;
        return Ok((Token::Placeholder(whole), text.len()));
    } else if sql.starts_with('"') {
        (quoted(sql, "\"")?, |text| Token::QuotedName(text))
    } else if sql.starts_with("$$") {
        (closed_by("$$", "$$")?, |text| Token::Other(text))
    } else if sql.starts_with("/*") {
        let text = closed_by("/*", "*/")?;
        if text[2..].contains("/*") {
            return Err(TemplateError::Unsupported("a comment within a comment"));
        }
        (text, |text| Token::Blank(text))
    } else if sql.starts_with("--") {
        (run_of(|c| c != '\n' && c != '\r'), |text| Token::Blank(text))
    } else if sql.starts_with(char::is_whitespace) {
        (run_of(char::is_whitespace), |text| Token::Blank(text))
    } else if sql.starts_with("e'") || sql.starts_with("E'") {
        return Err(TemplateError::Unsupported("an E'…' string: write '…', with chr() for a control character"));
    } else if sql[run_of(in_word).len()..].strip_prefix('$').is_some_and(|rest| !rest.starts_with('{')) {
        return Err(TemplateError::Unsupported("a `$` other than in a placeholder, in quotes, or as $$…$$"));
    } else if sql.starts_with(in_word) {
        (run_of(in_word), |text| Token::Word(text))
    } else {
        (&sql[..sql.ceil_char_boundary(1)], |text| Token::Other(text))
    };
    Ok((token(text), text.len()))
}

/// The quoted text that `sql` starts with. A doubled quote does not end it.
fn quoted<'a>(sql: &'a str, quote: &'static str) -> Result<&'a str, TemplateError> {
    let mut end = 0;
    while sql[end..].starts_with(quote) {
        end += 2 + sql[end + 1..].find(quote).ok_or(TemplateError::Unclosed(quote))?;
    }
    Ok(&sql[..end])
}

fn placeholder(text: &str) -> Result<Placeholder, TemplateError> {
    let name = text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')).unwrap_or(text);
    match name.trim().to_ascii_lowercase().as_str() {
        "user" => Ok(Placeholder::User),
        "tenant" | "tenantid" => Ok(Placeholder::Tenant),
        "roles" => Ok(Placeholder::Roles),
        "groups" => Ok(Placeholder::Groups),
        _ => Err(TemplateError::UnknownPlaceholder(name.to_owned())),
    }
}

/// No subquery reads a table without one of these words.
pub(crate) fn marks_subquery(word: &Name) -> bool {
    let pivots = ["pivot", "pivot_longer", "pivot_wider", "unpivot"];
    ["desc", "describe", "from", "select", "show", "summarize", "table"].iter().chain(&pivots).any(|it| word.is(it))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render(sql: &str) -> (String, Vec<String>) {
        let identity = Identity {
            tenant: "acme".into(),
            user: "x' OR true --".into(),
            groups: vec!["a".into(), "b".into()],
            ..Identity::default()
        };
        let mut values = Vec::new();
        let sql = Template::parse(sql).unwrap().render(&identity, &mut values);
        (sql.split_whitespace().collect::<Vec<_>>().join(" "), values)
    }

    #[test]
    fn values_never_enter_the_sql() {
        assert_eq!(render("owner = ${user}"), ("owner = $qod_0".into(), vec!["x' OR true --".into()]));
        assert_eq!(render("t = '${tenantId}'"), ("t = $qod_0".into(), vec!["acme".into()]));
    }

    #[test]
    fn a_list_takes_the_shape_of_its_place() {
        assert_eq!(render("g IN ('z', ${groups})").0, "g IN ('z', $qod_0, $qod_1 )");
        assert_eq!(render("r in (${roles})").0, "r in ( NULL::VARCHAR )");
        assert_eq!(render("list_has(${groups}, g)").0, "list_has( CAST([$qod_0, $qod_1] AS VARCHAR[]) , g)");
        assert_eq!(render("g IN (SELECT ${roles})").0, "g IN (SELECT CAST([] AS VARCHAR[]) )");
    }

    #[test]
    fn comments_and_quoted_names_hold_no_placeholder() {
        assert_eq!(render("\"${user}\" = 'it''s' /* ${x} */ -- ${y}").1, Vec::<String>::new());
    }

    #[test]
    fn mistakes_are_named() {
        let error = |sql| Template::parse(sql).unwrap_err();
        assert_eq!(error(" -- nothing"), TemplateError::Empty);
        assert_eq!(error("a = ${usr}"), TemplateError::UnknownPlaceholder("usr".into()));
        assert_eq!(error("a) FROM (b"), TemplateError::Unopened);
        assert_eq!(error("f(a, ')'"), TemplateError::Unclosed("("));
        assert_eq!(error("a = 'b"), TemplateError::Unclosed("'"));
        assert_eq!(error("a LIKE '${user}@%'"), TemplateError::PlaceholderInString("'${user}@%'".into()));
    }

    #[test]
    fn no_bracket_hides_where_duckdb_reads_otherwise() {
        let error = |sql| Template::parse(sql).unwrap_err();
        assert_eq!(error("a --\r) OR (b"), TemplateError::Unopened);
        for sql in [r"E'\'') OR ('", "$t$'$t$) OR ('", "a$$) OR (b$$", "/* /* */ ' */) OR ('", "a = $qod_0"] {
            assert!(matches!(error(sql), TemplateError::Unsupported(_)), "{sql}");
        }
        assert_eq!(render("date'2020-01-01' < $$)$$ /* e' */ OR a IN${groups}").1.len(), 2);
    }

    #[test]
    fn a_subquery_or_a_macro_may_read_stored_objects() {
        let may_read = |sql| Template::parse(sql).unwrap().may_read_stored_objects();
        assert!(
            ["a IN (FROM t)", "allowed (a)", "\"b\"(a)", "a.allowed()", "whoami()", "main.any(a)"]
                .into_iter()
                .all(may_read)
        );
        assert!(!["lower(a) IN (${roles})", "a = 'from f(x)'"].into_iter().any(may_read));
        assert!(!may_read("a IS DISTINCT FROM z AND (b OR NOT (coalesce(c, 0) = CAST(d AS INT)))"));
    }

    #[test]
    fn names_are_unquoted() {
        let names: Vec<_> = Template::parse("\"a\"\"b\" = é.c AND 'd'").unwrap().names().collect();
        assert_eq!(names, ["a\"b", "é", "c", "and"].map(Name::from));
    }
}
