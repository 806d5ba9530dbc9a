//! Splits SQL into tokens, as far as it takes to tell words from strings and comments.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    Word(&'a str),
    /// A quoted name, without its quotes.
    Quoted(&'a str),
    Literal,
    Symbol(char),
}

impl Token<'_> {
    pub fn is_any(self, keywords: &[&str]) -> bool {
        matches!(self, Token::Word(word) if keywords.iter().any(|keyword| word.eq_ignore_ascii_case(keyword)))
    }

    /// Whether a statement that starts with it commits or rolls back.
    pub fn ends_transaction(self) -> bool {
        self.is_any(&["commit", "end", "rollback", "abort"])
    }
}

pub fn tokens(sql: &str) -> impl Iterator<Item = Token<'_>> {
    spans(sql).map(|(token, _)| token)
}

/// Each token with its place in `sql`.
pub(super) fn spans(sql: &str) -> impl Iterator<Item = (Token<'_>, Range<usize>)> {
    let mut rest = sql;
    std::iter::from_fn(move || {
        let (token, length) = take_token(&mut rest)?;
        let end = sql.len() - rest.len();
        Some((token, end - length..end))
    })
}

/// A script, cut at its semicolons.
pub struct Statements<'a> {
    /// Each without its semicolon. Those that hold only blanks and comments are left out.
    pub complete: Vec<&'a str>,
    /// What follows the last semicolon.
    pub rest: &'a str,
    pub rest_is_blank: bool,
}

pub fn split_statements(mut sql: &str) -> Statements<'_> {
    let mut split = Statements { complete: Vec::new(), rest: sql, rest_is_blank: true };
    while let Some((token, _)) = take_token(&mut sql) {
        if token != Token::Symbol(';') {
            split.rest_is_blank = false;
            continue;
        }
        if !split.rest_is_blank {
            split.complete.push(split.rest[..split.rest.len() - sql.len() - 1].trim_matches(is_space));
        }
        (split.rest, split.rest_is_blank) = (sql, true);
    }
    split
}

fn take_token<'a>(sql: &mut &'a str) -> Option<(Token<'a>, usize)> {
    loop {
        *sql = sql.trim_start_matches(is_space);
        let (token, length) = match sql.as_bytes() {
            [] => return None,
            [b'-', b'-', ..] => (None, sql.find(['\n', '\r']).unwrap_or(sql.len())),
            // One that is never closed is a mistake for DuckDB to report, and no blank.
            [b'/', b'*', ..] => {
                block_comment(sql.as_bytes()).map_or((Some(Token::Literal), sql.len()), |end| (None, end))
            }
            [b'\'', ..] => (Some(Token::Literal), quoted(sql.as_bytes(), false)),
            [b'e' | b'E', b'\'', ..] => (Some(Token::Literal), 1 + quoted(&sql.as_bytes()[1..], true)),
            [b'"', ..] => {
                let length = quoted(sql.as_bytes(), false);
                (Some(Token::Quoted(sql[..length].trim_matches('"'))), length)
            }
            [b'$', ..] if let Some(length) = dollar_quoted(sql) => (Some(Token::Literal), length),
            [first, ..] if first.is_ascii() && !is_letter(char::from(*first)) => {
                (Some(Token::Symbol(char::from(*first))), 1)
            }
            _ => {
                let length = sql.find(|c| !is_letter(c) && c != '$').unwrap_or(sql.len());
                (Some(Token::Word(&sql[..length])), length)
            }
        };
        *sql = &sql[length..];
        if let Some(token) = token {
            return Some((token, length));
        }
    }
}

/// DuckDB reads Unicode spaces, the zero-width ones and a byte order mark as spaces.
pub(super) fn is_space(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}')
}

fn is_letter(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || !(c.is_ascii() || is_space(c))
}

/// Block comments nest.
fn block_comment(sql: &[u8]) -> Option<usize> {
    let (mut depth, mut at) = (1, 2);
    while depth > 0 && at < sql.len() {
        match &sql[at..] {
            [b'/', b'*', ..] => (depth, at) = (depth + 1, at + 2),
            [b'*', b'/', ..] => (depth, at) = (depth - 1, at + 2),
            _ => at += 1,
        }
    }
    (depth == 0).then_some(at)
}

/// The length of what opens with the quote `sql[0]`. A doubled quote stands for itself.
fn quoted(sql: &[u8], backslash_escapes: bool) -> usize {
    let mut at = 1;
    while at < sql.len() {
        match &sql[at..] {
            [b'\\', ..] if backslash_escapes => at += 2,
            [first, second, ..] if *first == sql[0] && *second == sql[0] => at += 2,
            [first, ..] if *first == sql[0] => return at + 1,
            _ => at += 1,
        }
    }
    sql.len()
}

/// The length of `$tag$…$tag$`, unless the dollar sign opens a parameter.
fn dollar_quoted(sql: &str) -> Option<usize> {
    let tag_end = 1 + sql[1..].find(|c| !is_letter(c))?;
    if !sql[tag_end..].starts_with('$') || sql[1..].starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let (tag, body) = sql.split_at(tag_end + 1);
    Some(body.find(tag).map_or(sql.len(), |end| end + 2 * tag.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_semicolon_outside_strings_and_comments_ends_a_statement() {
        let split = split_statements("SELECT ';' ; /* ; */ ;\nFROM \"a;\";-- ;\n");
        assert_eq!((split.complete, split.rest_is_blank), (vec!["SELECT ';'", "FROM \"a;\""], true));
        let split = split_statements("USE a; SELECT $$;");
        assert_eq!((split.rest, split.rest_is_blank), (" SELECT $$;", false));
    }
}
