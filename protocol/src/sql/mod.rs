//! Reads SQL as tokens, without parsing it: to route it, to split it, and to keep its secrets out of the logs.

mod redact;
mod tokens;

pub use redact::{Syntax, redact, redact_error, redact_text};
pub use tokens::{Statements, Token, split_statements, tokens};

/// The most of one statement's text that the audit log keeps.
pub const RECORDED_BYTES: usize = 256 << 10;
/// What a string or a name is cut to in a statement that is longer.
const TOKEN_BYTES: usize = 256;
const GAP: &str = " … ";

/// `sql` without its secrets, in at most `bytes`. Padding goes first, so that it cannot push the statement out.
pub fn loggable(sql: &str, syntax: Syntax, bytes: usize) -> String {
    let mut sql = redact(sql, syntax);
    if sql.len() > bytes {
        sql = without_padding(&sql);
    }
    abridged(&sql, bytes)
}

/// Both ends of a long text, in at most `bytes`. Postgres cannot hold NUL, and other control characters take six bytes
/// in JSON.
pub fn abridged(text: &str, bytes: usize) -> String {
    let printable = |text: &str| text.replace(|c: char| c.is_control() && !c.is_ascii_whitespace(), "?");
    if text.len() <= bytes {
        return printable(text);
    }
    let half = bytes.saturating_sub(GAP.len()) / 2;
    let (head, tail) = (text.floor_char_boundary(half), text.ceil_char_boundary(text.len() - half));
    [&text[..head], &text[tail..]].map(printable).join(GAP)
}

fn without_padding(sql: &str) -> String {
    let (mut short, mut end) = (String::new(), 0);
    for (_, span) in tokens::spans(sql) {
        if span.start > end && end > 0 {
            short.push(' ');
        }
        end = span.end;
        if span.len() > TOKEN_BYTES {
            short += &abridged(&sql[span], TOKEN_BYTES);
        } else {
            short += &sql[span];
        }
    }
    short
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn padding_does_not_push_a_statement_out_of_its_record() {
        let pad = "é".repeat(5000);
        let sql = format!("/* {pad} */ WITH a AS (SELECT '{pad}\0') DELETE FROM payroll WHERE n <> '{pad}' -- {pad}");
        let kept = loggable(&sql, Syntax::Valid, 1000);
        assert!(kept.len() <= 1000 && kept.contains("?') DELETE FROM payroll WHERE n <> 'é"), "{kept}");

        let kept = loggable(&format!("SELECT {}1 FROM payroll", "1+".repeat(5000)), Syntax::Valid, 1000);
        assert!(kept.len() <= 1000 && kept.starts_with("SELECT 1+") && kept.ends_with("FROM payroll"), "{kept}");
    }
}
