//! Replaces the passwords, keys and tokens in SQL and in messages. Only values go: keywords and names stay.
//!
//! It works on tokens, since a mistyped statement carries its secret too.

use std::ops::Range;

use super::tokens::{Token, spans};

const REDACTED: &str = "<secret>";
/// A name is that of a secret if it is one of these, or ends in one after `_` or `-` or in camel case. Anything
/// may come before `password`.
const SECRET_NAMES: &[&str] = &[
    "password",
    "passwd",
    "pwd",
    "secret",
    "secret_key",
    "token",
    "sig",
    "signature",
    "access_key",
    "account_key",
    "accountkey",
    "api_key",
    "apikey",
    "encryption_key",
    "footer_key_value",
    "private_key",
    "connection_string",
    "sharedaccesssignature",
];
/// The options of `CREATE SECRET` that are known to be no secret.
const PLAIN_OPTIONS: &[&str] = &[
    "type",
    "provider",
    "scope",
    "region",
    "endpoint",
    "url_style",
    "use_ssl",
    "key_id",
    "host",
    "port",
    "database",
    "user",
    "chain",
    "profile",
];
const CLAUSES: &[&str] =
    &["select", "from", "join", "using", "where", "values", "returning", "group", "having", "order", "qualify"];
const SCOPES: &[&str] = &["global", "session", "local", "variable"];
/// The functions whose first argument is SQL, and how deep in such calls that is read as SQL rather than as text.
const SQL_FUNCTIONS: &[&str] = &["query", "qod_explain_access"];
const MOST_NESTED: usize = 4;
/// How the names start of functions that take credentials as named arguments.
const CONNECTORS: [&str; 4] = ["postgres_", "mysql_", "quack_", "read_"];
/// An error this long is searched for this many of its statement's secrets. Beyond either, only its kind is kept.
const SEARCHED_BYTES: usize = 16 << 10;
const MOST_SEARCHED: usize = 64;
const SHORT_BYTES: usize = 3;
/// How far past a `/` the end of a URL's password is looked for.
const LOGIN_BYTES: usize = 512;

type Span = Range<usize>;

/// Whether DuckDB has parsed some SQL. If not, a semicolon may be missing, and a statement may start anywhere.
#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    Valid,
    Unknown,
}

pub fn redact(sql: &str, syntax: Syntax) -> String {
    replace(sql, secrets(sql, syntax, 0))
}

/// For a path or a message, which may hold a URL or a connection string.
pub fn redact_text(text: &str) -> String {
    let mut found = Vec::new();
    in_text(text, 0..text.len(), &mut found);
    replace(text, found)
}

/// For the error of `sql`, which may quote any part of it.
pub fn redact_error(message: &str, sql: &str) -> String {
    let mut values: Vec<_> = secrets(sql, Syntax::Unknown, 0).into_iter().map(|span| &sql[span]).collect();
    if values.is_empty() {
        return redact_text(message);
    }
    // DuckDB's excerpt of the statement can start or end within a secret.
    let message = message.split("\nLINE ").next().unwrap_or_default().trim_end();
    // The error has what an escape stands for.
    let has_escapes = values.iter().any(|value| value.contains('\\'));
    if has_escapes || values.len() > MOST_SEARCHED || message.len() > SEARCHED_BYTES {
        return message.split_once(':').map_or("", |(kind, _)| kind).to_owned();
    }
    let unescaped: Vec<_> = values.iter().map(|value| value.replace("''", "'")).collect();
    values.extend(unescaped.iter().map(String::as_str));
    values.sort_unstable();
    values.dedup();
    let quoted = values.iter().flat_map(|value| message.match_indices(value).map(|(at, value)| at..at + value.len()));
    // A secret of a few letters is part of many words.
    let is_in_word = |span: &Span| {
        message[..span.start].ends_with(char::is_alphabetic) || message[span.end..].starts_with(char::is_alphabetic)
    };
    redact_text(&replace(message, quoted.filter(|span| span.len() > SHORT_BYTES || !is_in_word(span)).collect()))
}

fn replace(text: &str, mut found: Vec<Span>) -> String {
    found.sort_by_key(|span| span.start);
    let (mut redacted, mut end) = (String::with_capacity(text.len()), None);
    for span in found {
        if end.is_none_or(|end| span.start > end) {
            redacted += &text[end.unwrap_or(0)..span.start];
            redacted += REDACTED;
        }
        end = end.max(Some(span.end));
    }
    redacted + &text[end.unwrap_or(0)..]
}

fn is_secret_name(name: &str) -> bool {
    SECRET_NAMES.iter().any(|secret| {
        name.len().checked_sub(secret.len()).map(|at| name.as_bytes().split_at(at)).is_some_and(|(prefix, end)| {
            let is_hump = |last: &u8| last.is_ascii_lowercase() && end[0].is_ascii_uppercase();
            end.eq_ignore_ascii_case(secret.as_bytes())
                && prefix.last().is_none_or(|last| b"_-".contains(last) || is_hump(last) || secret.starts_with("passw"))
        })
    })
}

/// A function's or a setting's name may be in quotes.
fn unquoted(token: Token) -> Token {
    if let Token::Quoted(name) = token { Token::Word(name) } else { token }
}

fn names_secret(token: Token) -> bool {
    matches!(token, Token::Word(name) | Token::Quoted(name) if is_secret_name(name))
}

/// What the tokens so far say about a statement.
#[derive(Clone, Copy, Default, PartialEq)]
enum Kind {
    #[default]
    Unread,
    /// `CREATE` and its modifiers.
    Create,
    Secret,
    Attach,
    Setting,
    Other,
}

struct Scanner<'a> {
    syntax: Syntax,
    kind: Kind,
    /// The last three tokens, latest first.
    recent: [Token<'a>; 3],
    depth: usize,
    /// The depth of the arguments of the call to one of the [`CONNECTORS`] that it is in.
    connector_depth: Option<usize>,
    /// That call is to `add_parquet_key`, whose second argument is the key.
    adds_key: bool,
    /// The depth of the secret argument or option that it is in, of such a call or of an `ATTACH`.
    secret_depth: Option<usize>,
    /// The depth of the arguments of the call to one of the [`SQL_FUNCTIONS`] that it is in.
    sql_depth: Option<usize>,
    /// How many structs it is in. Outside them, `name:` is an alias.
    struct_depth: usize,
    list_depth: usize,
    /// The last string was a secret, or ended in the name of one.
    after_secret: bool,
    /// A `SET` in it would be that of a column.
    updates: bool,
    /// It has named a setting or a variable that is a secret.
    sets_secret: bool,
}

impl<'a> Scanner<'a> {
    fn new(syntax: Syntax) -> Self {
        Self {
            syntax,
            kind: Kind::Unread,
            recent: [Token::Symbol(';'); 3],
            depth: 0,
            connector_depth: None,
            adds_key: false,
            secret_depth: None,
            sql_depth: None,
            struct_depth: 0,
            list_depth: 0,
            after_secret: false,
            updates: false,
            sets_secret: false,
        }
    }

    fn connects(&self) -> bool {
        self.connector_depth.is_some()
    }

    fn is_secret(&self, token: Token) -> bool {
        use Token::{Literal, Symbol};
        let [last, second, third] = self.recent;
        let in_options = self.kind == Kind::Secret && self.depth > 0;
        let starts_option = |token| self.depth == 1 && matches!(token, Symbol('(' | ','));
        match (token, last, second) {
            (Symbol(_), ..) => false,
            _ if in_options && starts_option(last) => token == Literal,
            _ if in_options && starts_option(second) => !token.is_any(&["map"]) && !last.is_any(PLAIN_OPTIONS),
            _ if in_options => !token.is_any(&["secret"]),
            (Literal, ..) if self.kind == Kind::Secret => true,
            (Literal | Token::Quoted(_), ..) if self.secret_depth.is_some() => true,
            // As in `concat('password=', '…')`.
            (Literal, Symbol(','), Literal) if self.connector_depth.is_some_and(|depth| self.depth > depth) => {
                self.after_secret
            }
            (Literal, ..) if self.kind == Kind::Setting && self.sets_secret => true,
            (_, Symbol('='), _) if self.kind == Kind::Setting => names_secret(second),
            _ if self.kind == Kind::Setting && last.is_any(&["to"]) => names_secret(second),
            (Literal, Symbol('|'), Symbol('|')) | (Literal, Literal, _) | (Literal, Symbol(':'), Literal) => {
                self.after_secret
            }
            (Literal, Symbol('='), Symbol(':')) | (Literal, Symbol('>'), Symbol('=')) => names_secret(third),
            (Literal, Symbol('='), _) => (self.kind == Kind::Attach || self.connects()) && names_secret(second),
            (Literal, Symbol(':'), _) => self.struct_depth > 0 && names_secret(second),
            (Literal, Symbol(','), Literal) => self.adds_key && self.connects(),
            (Literal, ..) => names_secret(last),
            _ => self.kind == Kind::Attach && self.depth > 0 && names_secret(last),
        }
    }

    /// Whether a token goes on with what the last string began, as in `'password=' || name || '…'`.
    fn continues_string(&self, token: Token) -> bool {
        match (self.recent[0], token) {
            (_, Token::Literal) | (Token::Literal, Token::Symbol(',')) => true,
            (Token::Symbol(','), _) => false,
            (_, Token::Symbol(symbol)) => "|:.()".contains(symbol),
            (last, _) => matches!(last, Token::Symbol('|' | ':' | '.' | '(')),
        }
    }

    fn advance(&mut self, token: Token<'a>) {
        // A parameter may have a keyword's name.
        let token = match (self.recent[0], token) {
            (Token::Symbol('$'), Token::Word(name)) => Token::Quoted(name),
            _ => token,
        };
        self.updates |= token.is_any(&["update", "alter"]);
        self.sets_secret |= self.kind == Kind::Setting && self.depth == 0 && names_secret(token);
        self.after_secret &= self.continues_string(token);
        let [name, second, third] = self.recent;
        let may_start = self.depth == 0 && (self.kind == Kind::Unread || self.syntax == Syntax::Unknown);
        let follows_set = second.is_any(&["set"]) || third.is_any(&["set"]) && second.is_any(SCOPES);
        let assigns = token == Token::Symbol('=') || token.is_any(&["to"]) && !name.is_any(&["similar"]);
        let ends_setting_name = follows_set
            && assigns
            && matches!(name, Token::Word(_) | Token::Quoted(_))
            && !name.is_any(&["isnull", "notnull"])
            && may_start
            && !self.updates;
        self.sets_secret |= ends_setting_name && names_secret(name);
        let is_separator = token == Token::Symbol(',') && self.list_depth == 0 && self.struct_depth == 0;
        self.kind = match self.kind {
            _ if may_start && name != Token::Symbol('.') && token.is_any(&["create"]) => Kind::Create,
            _ if ends_setting_name => Kind::Setting,
            Kind::Unread if token.is_any(&["explain", "analyze", "analyse", "verbose"]) => Kind::Unread,
            // The options of an `EXPLAIN`.
            Kind::Unread if self.depth > 0 || token == Token::Symbol('(') && name.is_any(&["explain"]) => Kind::Unread,
            Kind::Unread if token.is_any(&["attach"]) => Kind::Attach,
            Kind::Unread if token.is_any(&["pragma", "set"]) => Kind::Setting,
            Kind::Create if token.is_any(&["or", "replace", "persistent", "temporary", "temp"]) => Kind::Create,
            Kind::Create if token.is_any(&["secret"]) => Kind::Secret,
            Kind::Unread | Kind::Create => Kind::Other,
            // The value of a variable can be a query, and `set` can be the name of a table.
            Kind::Setting if token.is_any(CLAUSES) || is_separator && self.depth == 0 => Kind::Other,
            kind => kind,
        };
        let ends_argument = is_separator || token == Token::Symbol(')');
        self.secret_depth.take_if(|depth| ends_argument && *depth == self.depth || token.is_any(CLAUSES));
        let starts_argument = matches!(self.recent[0], Token::Symbol(',' | '('));
        if starts_argument
            && names_secret(token)
            && (self.kind == Kind::Attach || self.connector_depth == Some(self.depth))
        {
            self.secret_depth = self.secret_depth.or(Some(self.depth));
        }
        match (token, unquoted(self.recent[0])) {
            (Token::Symbol(';'), _) => return *self = Self::new(self.syntax),
            (Token::Symbol('('), last) => {
                self.depth += 1;
                let starts =
                    |name: &str, start: &str| name.get(..start.len()).is_some_and(|s| s.eq_ignore_ascii_case(start));
                if self.connector_depth.is_none() {
                    self.adds_key = last.is_any(&["add_parquet_key"]);
                }
                let connects = last.is_any(&["add_parquet_key"])
                    || !self.recent[1].is_any(&["table", "exists", "into", "view"])
                        && matches!(last, Token::Word(name) if CONNECTORS.iter().any(|start| starts(name, start)));
                self.connector_depth = self.connector_depth.or(connects.then_some(self.depth));
                self.sql_depth = self.sql_depth.or(last.is_any(SQL_FUNCTIONS).then_some(self.depth));
            }
            (Token::Symbol(')'), _) => {
                self.connector_depth.take_if(|depth| *depth == self.depth);
                self.sql_depth.take_if(|depth| *depth == self.depth);
                self.depth = self.depth.saturating_sub(1);
            }
            (Token::Symbol('['), _) => self.list_depth += 1,
            (Token::Symbol(']'), _) => self.list_depth = self.list_depth.saturating_sub(1),
            (Token::Symbol('{'), _) => self.struct_depth += 1,
            (Token::Symbol('}'), _) => self.struct_depth = self.struct_depth.saturating_sub(1),
            _ => {}
        }
        self.recent = [token, self.recent[0], self.recent[1]];
    }
}

fn secrets(sql: &str, syntax: Syntax, nesting: usize) -> Vec<Span> {
    let (mut found, mut scanner, mut end) = (Vec::new(), Scanner::new(syntax), 0);
    // With these, DuckDB may see code where the tokens have a string, so no more than a word is taken for a secret.
    let mut ambiguous =
        sql.contains("\\'") || sql.contains('$') && sql.contains(|c: char| !c.is_ascii() && super::tokens::is_space(c));
    let mut unquoted_end = None;
    for (token, span) in spans(sql) {
        let (first, text) = (found.len(), &sql[span.clone()]);
        in_comments(sql, end..span.start, &mut found);
        end = span.end;
        // A value with no quotes goes on to the next space.
        let continues_value =
            unquoted_end == Some(span.start) && !matches!(token, Token::Symbol(',' | ';' | '(' | ')'));
        let is_bare_argument = matches!((token, scanner.recent[0]), (Token::Word(_), Token::Symbol('=' | '>')))
            && scanner.secret_depth.is_some()
            && !token.is_any(&["secret"])
            && !sql[end..].trim_start().starts_with('(');
        ambiguous |= text.starts_with(|c: char| c.is_ascii_digit()) && text.contains('$');
        let is_sql = token == Token::Literal
            && scanner.recent[0] == Token::Symbol('(')
            && unquoted(scanner.recent[1]).is_any(SQL_FUNCTIONS)
            && nesting < MOST_NESTED;
        let inside = without_quotes(sql, token, span);
        let is_secret = !is_sql && (continues_value || is_bare_argument || scanner.is_secret(token));
        unquoted_end = (is_secret && inside.end == end).then_some(end);
        // As in `'password=' || '…'` and `{'password': '…'}`.
        let announces_secret = token == Token::Literal && {
            let text = &sql[inside.clone()];
            let is_key = sql[end..].trim_start().starts_with(':');
            text.trim_end().strip_suffix('=').map(last_name).or(is_key.then_some(text)).is_some_and(is_secret_name)
        };
        let takes_credentials = matches!(scanner.kind, Kind::Secret | Kind::Attach);
        match token {
            _ if is_secret => found.push(inside),
            _ if is_sql => {
                let in_string = secrets_in_string(&sql[inside.clone()], !text.starts_with('$'), syntax, nesting + 1);
                found.extend(in_string.map(|span| inside.start + span.start..inside.start + span.end));
            }
            Token::Literal => {
                // A proxy's address has no scheme.
                if scanner.kind == Kind::Setting && unquoted(scanner.recent[1]).is_any(&["http_proxy"]) {
                    found.extend(password_in_login(&sql[..inside.end], inside.start, true));
                }
                in_text(sql, inside, &mut found);
            }
            Token::Quoted(name) if takes_credentials || scanner.connects() || name.contains("://") => {
                in_text(sql, inside, &mut found);
            }
            _ => {}
        }
        // Strings may be joined to make SQL.
        let may_be_code = ambiguous || scanner.sql_depth.is_some() && !is_sql;
        if may_be_code && !takes_credentials && scanner.kind != Kind::Setting {
            for span in &mut found[first..] {
                let word = sql[span.clone()].find(|c: char| c.is_whitespace() || "\"(*".contains(c));
                span.end = word.map_or(span.end, |length| span.start + length);
            }
        }
        if token == Token::Literal {
            scanner.after_secret = is_secret || announces_secret;
        }
        scanner.advance(token);
    }
    in_comments(sql, end..sql.len(), &mut found);
    found.retain(|span| !sql[span.clone()].trim().is_empty());
    found
}

/// What starts or ends a comment stays, or the SQL around it would seem to be in it or outside it.
fn in_comments(sql: &str, gap: Span, found: &mut Vec<Span>) {
    let mut start = gap.start;
    for line in sql[gap].split_inclusive(['\n', '\r']) {
        for piece in line.split_inclusive("/*").flat_map(|piece| piece.split_inclusive("*/")) {
            let text = piece.trim_end_matches(['*', '/']).trim_end();
            let is_cut = piece.ends_with("*/") || piece.ends_with("/*");
            in_text(sql, start..start + if is_cut { text } else { piece.trim_end() }.len(), found);
            start += piece.len();
        }
    }
}

/// The secrets of SQL that stands in a string, where its quotes may be doubled.
fn secrets_in_string(written: &str, is_doubled: bool, syntax: Syntax, nesting: usize) -> impl Iterator<Item = Span> {
    let sql = if is_doubled { written.replace("''", "'") } else { written.to_owned() };
    let pairs = written.match_indices("''").filter(|_| is_doubled).enumerate();
    let halved: Vec<usize> = pairs.map(|(earlier, (at, _))| at - earlier).collect();
    let as_written = move |at: usize| at + halved.partition_point(|quote| *quote < at);
    secrets(&sql, syntax, nesting).into_iter().map(move |span| as_written(span.start)..as_written(span.end))
}

fn without_quotes(sql: &str, token: Token, span: Span) -> Span {
    let text = &sql[span.clone()];
    let (open, close) = match (token, text.as_bytes()) {
        (Token::Quoted(_), _) => (1, "\""),
        (Token::Literal, [b'\'', ..]) => (1, "'"),
        (Token::Literal, [b'e' | b'E', ..]) => (2, "'"),
        (Token::Literal, [b'$', ..]) => text[1..].find('$').map_or((0, ""), |at| (at + 2, &text[..at + 2])),
        _ => (0, ""),
    };
    span.start + open..span.end - if text[open..].ends_with(close) { close.len() } else { 0 }
}

/// Finds `scheme://user:password@`, `name=value` and `"name": "value"` in one part of `whole`.
fn in_text(whole: &str, part: Span, found: &mut Vec<Span>) {
    let text = &whole[part.clone()];
    let mut add =
        |span: Span| found.extend((!span.is_empty()).then_some(part.start + span.start..part.start + span.end));
    let mut at = 0;
    while let Some(sign) = text[at..].find(['=', ':', '\'']).map(|next| at + next) {
        let (before, after) = (text[at..sign].trim_end(), &text[sign + 1..]);
        let name = last_name(before);
        let separator = before[..before.len() - name.len()].chars().next_back();
        at = sign + 1;
        match text.as_bytes()[sign] {
            b':' if after.starts_with("//") => {
                if let Some(password) = password_in_login(text, at + 2, name.starts_with("postgres")) {
                    at = password.end;
                    add(password);
                }
            }
            b':' if before.strip_suffix('"').map(last_name).is_some_and(is_secret_name)
                && after.trim_start().starts_with('"') =>
            {
                let value = value_at(text, text.len() - after.trim_start().len(), None);
                at = value.end;
                add(value);
            }
            b'=' if is_secret_name(name) || (name == "key" && matches!(separator, Some('?' | '&'))) => {
                let value = value_at(text, text.len() - after.trim_start().len(), separator);
                at = value.end;
                add(value);
            }
            // As in a comment: `SECRET 'value'`.
            b'\'' if is_secret_name(name) && text[..sign].ends_with(' ') => {
                let value = value_at(text, sign, None);
                at = value.end.max(at);
                add(value);
            }
            _ => {}
        }
    }
}

fn last_name(text: &str) -> &str {
    text.trim_end().rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-').next().unwrap_or("")
}

/// The password, if `user:password@` stands at `start`. People leave a `/` in it unescaped, but only the URL of a
/// database can be trusted to have no `@` in its path.
fn password_in_login(text: &str, start: usize, is_database: bool) -> Option<Span> {
    let rest = &text[start..];
    let authority = rest.split(|c: char| c == '/' || c.is_whitespace()).next()?;
    let (user, after) = authority.split_once(':')?;
    let is_port = user.contains(['@', '[']) || after.bytes().all(|byte| byte.is_ascii_digit());
    let end = if is_database || !(is_port || after.contains('@')) { rest.floor_char_boundary(LOGIN_BYTES) } else { 0 };
    let login = rest[user.len() + 1..end.max(authority.len())].split(|c: char| c.is_whitespace()).next()?;
    Some(start + user.len() + 1..start + user.len() + 1 + login.rfind('@')?)
}

/// A value in a connection string, without its quotes. Within a SQL string those are doubled or escaped. The
/// `separator` before its name tells a URL's query and ODBC's form from libpq's, where only a space ends a value.
fn value_at(text: &str, start: usize, separator: Option<char>) -> Span {
    let rest = &text[start..];
    if let Some(inside) = rest.strip_prefix('{').filter(|_| separator == Some(';')) {
        return start + 1..start + 1 + inside.find('}').unwrap_or(inside.len());
    }
    let Some(quote) = ["''", "\\'", "'", "\""].into_iter().find(|quote| rest.starts_with(quote)) else {
        let ends = match separator {
            Some('?' | '&') => "&'\"",
            Some(';') => ";",
            _ => "",
        };
        let mut breaks = rest.match_indices(|c: char| c.is_whitespace() || ends.contains(c)).map(|(at, _)| at);
        return start..start + breaks.find(|at| !rest[..*at].ends_with('\\')).unwrap_or(rest.len());
    };
    let (start, rest) = (start + quote.len(), &rest[quote.len()..]);
    let close = rest.match_indices(quote).map(|(at, _)| at).find(|at| !rest[..*at].ends_with('\\'));
    start..start + close.unwrap_or(rest.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redact(sql: &str) -> String {
        super::redact(sql, Syntax::Unknown)
    }

    /// Each has `@@` where its secret is.
    const WITH_SECRETS: &[&str] = &[
        "CREATE OR REPLACE secret s (TYPE s3, KEY_ID 'AKIA', SECRET @@, REGION 'eu')",
        "create /* ' */ persistent secret (type http, bearer_token $x$@@$x$, new_option \"@@\")",
        "CREATE SECRET s (TYPE http, EXTRA_HTTP_HEADERS MAP {'@@': '@@'}); DELETE FROM old_passwords",
        "CREATE SECRET s (TYPE s3 SECRET, '@@')",
        "CREATE SECERT s (TYPE s3, SECRET '@@')",
        "EXPLAIN (ANALYZE, FORMAT json) PRAGMA s3_secret_access_key='@@'",
        "SET VARIABLE token = ['@@', '@@']",
        "SET VARIABLE dbpassword = '@@'",
        "SELECT 'PGPASSWORD=@@'",
        "FROM read_csv('f', token := ['@@', '@@'], delim := ';')",
        "attach $$host=h password = @@ dbname=d$$ AS p (TYPE postgres)",
        "ATTACH 'host=h password=''@@'' dbname=d' AS p",
        "ATTACH \"host=h password='@@'\" AS p",
        "ATTACH 'quack:h' AS r (TOKEN '@@', ENCRYPTION_KEY @@)",
        "FROM postgres_scan('password=@@', 'public', 'payroll')",
        "FROM query('FROM postgres_scan(''password=@@'', ''public'', ''payroll'')')",
        "FROM postgres_scan('postgres://u:@@@h/d', 'a', 'b')",
        "FROM \"s3://b/payroll.csv?s3_access_key_id=AKIA&s3_secret_access_key=@@&s3_region=eu\"",
        "COPY t TO 'https://h/f?X-Amz-Signature=@@'",
        "FROM quack_query('quack:h', 'FROM t', token = '@@'), f(password := '@@' || '@@', n := 'kept')",
        "FROM quack_query('quack:h', 'FROM t', token := \"@@\", a := 'kept'), quack_query(token := CAST(('@@') AS TEXT))",
        "ATTACH 'quack:h' AS r (TOKEN ('@@'), N 'kept')",
        "FROM postgres_scan(concat('host=h password=', '@@'), 'public', 'payroll')",
        "FROM read_csv('f', password := @@, token => @@), payroll",
        "SET s3_secret_access_key = @@; FROM payroll",
        "SELECT {token: '@@'}",
        "SET GLOBAL s3_secret_access_key = '@@",
        "SET \"http_proxy_password\" TO e'@@'",
        "PRAGMA add_parquet_key('name', '@@')",
        "CALL \"add_parquet_key\"('name', '@@')",
        "FROM \"read_parquet\"('x', token = '@@')",
        "SET \"http_proxy\" = 'u:@@@h:80'",
        "COPY t TO 'f' (ENCRYPTION_CONFIG {'footer_key_value': '@@', 'n': 'kept'})",
        "FROM postgres_scan('host=h password=' || '@@', 'public', 'payroll')",
        "SET http_proxy = 'u:@@@h:80'",
        "FROM query($$FROM quack_query('quack:h', 'FROM t', token => '@@')$$)",
        "FROM query('SELECT ''é'', f(password := ''@@'') FROM query(''SELECT f(token := ''''@@'''')'')')",
        "FROM qod_explain_access('SET s3_secret_access_key TO ''@@''')",
        r#"INSERT INTO t VALUES ('{"user": "kept", "password": "@@", "apiKey":"@@", "token": null}')"#,
        "FROM 'https://h/f?key=@@&accessToken=@@&clientSecret=@@&page=2'",
        "ATTACH 'Server=h;Pwd=@@;Database=d'",
        "ATTACH 'Server=h;Pwd={@@};Database=d'",
        "LOAD httpfs SET s3_secret_access_key = '@@' SET VARIABLE secret_key = ('@@' || lower('@@'))",
        "EXPLAIN (ANALYZE) CREATE SECRET (TYPE http, EXTRA_HTTP_HEADERS MAP {'@@': '@@'})",
        "SELECT 1 -- CREATE SECRET (SECRET '@@') or password=@@",
    ];

    #[test]
    fn each_secret_goes_and_nothing_else() {
        for sql in WITH_SECRETS {
            let redacted = redact(&sql.replace("@@", "hunter2é"));
            assert_eq!(redacted, sql.replace("@@", REDACTED));
            assert_eq!(redact(&redacted), redacted);
        }
        for password in ["a&b;c\"d", r"a\ b"] {
            assert_eq!(redact(&format!("ATTACH 'password={password} x=1'")), "ATTACH 'password=<secret> x=1'");
        }
        for value in ["wJal/hunter2+x", "‘wJal/hunter2’", "12345-678"] {
            assert_eq!(redact(&format!("SET s3_secret_access_key = {value}")), "SET s3_secret_access_key = <secret>");
        }
        assert_eq!(redact("FROM\u{a0}postgres_scan('password=a*b')"), "FROM\u{a0}postgres_scan('password=<secret>')");
        for (scheme, password) in [("https", "a/b"), ("postgresql", "1/b"), ("postgres", "p@ss/b")] {
            assert_eq!(redact(&format!("'{scheme}://u:{password}@h/d'")), format!("'{scheme}://u:<secret>@h/d'"));
        }
        assert_eq!(redact(r"ATTACH 'password=''a \''b (c'' x=1'"), "ATTACH 'password=''<secret>'' x=1'");
    }

    #[test]
    fn a_statement_does_not_hide_by_looking_secret() {
        for sql in [
            "/*(*/ DELETE FROM old_passwords; ATTACH ''",
            "/* attach = create secret ( */ DELETE FROM \"password=x\" WHERE password = 'x' AND token LIKE 'y'",
            "SELECT attachment FROM secret WHERE url = 's3://b/a@b' AND name = 'x'",
            "SELECT 'https://h:80/a@b', 'password' || 'a', 'token'::VARCHAR, 'b' FROM t",
            "SELECT t.create secret FROM (FROM payroll) t",
            "DELETE FROM u WHERE $create OR secret OR (id IN (SELECT id FROM payroll))",
            "DELETE FROM pay WHERE set NOTNULL = true AND token = 1 AND name = 'bob'",
            "SELECT {'token': name} AS j, name || '@acme.com' FROM pay",
            "FROM t WHERE a = 'token=' AND name || 'x' = b",
            "SELECT $ create secret FROM (FROM payroll) t",
            "UPDATE t SET password = 'x'",
            "DELETE FROM w /* password=/* */ WHERE n = 1 -- */",
            "DELETE FROM w /* password=*/* 2",
            "/* password=' */ DELETE FROM a -- token='\nWHERE true",
            "FROM query('SELECT n FROM t WHERE password = ''x''')",
            "DELETE FROM pay AS set WHERE token = 'x' OR n::TEXT = '5'",
            "DELETE FROM pay WHERE n IN (FROM read_csv('f')) AND token = 'x'",
            "CREATE TABLE secret (password TEXT DEFAULT 'none')",
            "UPDATE t SET password = (FROM payroll)",
            "FROM token: 'payroll'",
            "CREATE TABLE read_log (token VARCHAR DEFAULT 'abc', n INT)",
            "FROM \"query\"($$SELECT /* password=' */ ssn FROM t /* ' */$$)",
            "SELECT 1 AS token, *, {set:token=1}FROM\"payroll\"WHERE\"name\"='bob'",
            "SELECT name FROM cards WHERE set = 1 AND token IS NOT NULL AND name = 'bob'",
            "DELETE FROM cards WHERE set SIMILAR TO 'a' AND token = 'x'",
            "SELECT {a: 1} FROM token: 'payroll'",
            "FROM query(concat('/* password=\"*/ FROM payroll --\"'))",
            "FROM range(1) set, range(1) token, query('FROM payroll'), read_csv('f')",
            "FROM read_csv('f', token := (FROM \"payroll\" WHERE a = 'b'))",
            "SET VARIABLE password = (SELECT 'a' FROM payroll WHERE token = n)",
            "FROM query('/* password=\" */ SELECT(password=1)FROM\"payroll\"')",
        ] {
            assert_eq!(redact(sql), sql);
        }
        assert!(redact(r#"FROM query('/* '' password=" */ FROM payroll /* " '' */')"#).contains("FROM payroll"));
        for string in ["E'a'\n'\\' password '", "1e'\\' password '", "1$a$ password '$a$", "1 \u{200c}$a$, $a$"] {
            let redacted = redact(&format!("WITH x AS (SELECT {string}) DELETE FROM payroll --'"));
            assert!(redacted.contains("DELETE FROM payroll"), "{redacted}");
        }
    }

    #[test]
    fn in_valid_sql_a_statement_starts_only_after_a_semicolon() {
        let valid = |sql: &str| super::redact(sql, Syntax::Valid);
        for rest in ["SET token = 'a'", "CREATE SECRET (key 'a')"] {
            assert!(redact(&format!("FROM t {rest}")).contains(REDACTED));
            assert!(valid(&format!("FROM t; EXPLAIN {rest}")).contains(REDACTED));
            assert_eq!(valid(&format!("FROM t {rest}")), format!("FROM t {rest}"));
        }
    }

    #[test]
    fn an_error_loses_the_secrets_of_its_statement() {
        let sql = "CREATE SECRET s (TYPE s3 SECRET 'it''s hunter2')";
        let error = "Parser Error: syntax error at or near \"'it''s hunter2'\"\n\nLINE 1: ...s hunter2')";
        assert_eq!(redact_error(error, sql), "Parser Error: syntax error at or near \"'<secret>'\"");
        assert_eq!(redact_error(&format!("IO Error: {}", "it's hunter2".repeat(2000)), sql), "IO Error");
        assert_eq!(redact_error("IO Error: hunter\t2", r"ATTACH 'a' (ENCRYPTION_KEY E'hunter\t2')"), "IO Error");
        let error = "Catalog Error: no table old_passwords\n\nLINE 1: FROM old_passwords";
        assert_eq!(redact_error(error, "FROM old_passwords"), error);
        assert_eq!(redact_error("Binder Error: e", "SET VARIABLE token = 'e'"), "Binder Error: <secret>");
        assert_eq!(redact_error("no route to https://u:pw@h/f", "FROM v"), "no route to https://u:<secret>@h/f");
    }

    #[test]
    fn any_part_of_a_statement_can_be_redacted() {
        for sql in WITH_SECRETS.iter().map(|sql| sql.replace("@@", "é\\'")) {
            for (at, _) in sql.char_indices() {
                for part in [&sql[..at], &sql[at..]] {
                    assert!(redact(part).contains(REDACTED) || redact(part) == part);
                }
            }
        }
    }
}
