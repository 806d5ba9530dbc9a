//! One admin command: the arguments that its operation takes, and the request that they make.

use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, value_parser};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::Deserialize;
use serde_json::Value;

use super::arguments::{self, FILE, UNSET};
use super::client::{self, Client};
use super::commands::Entry;
use super::conditional::{self, IfMatch, SaveETag, Snapshot};
use super::operation::{Input, Kind, Operation};
use super::output::Output;

const TENANT: &str = "tenant";
const LIMIT: &str = "limit";
const AFTER: &str = "after";
const LARGEST_PAGE: usize = 1000;
/// Of the audit log, which is too long to be listed whole.
const NEWEST_RECORDS: &str = "100";

pub struct Call {
    pub entry: Entry,
    pub operation: Operation,
}

#[derive(Deserialize)]
struct Page {
    items: Vec<Value>,
    next: Option<String>,
}

impl Call {
    pub fn command(&self, name: &str) -> Command {
        let mut command = Command::new(name.to_owned());
        for parameter in self.operation.path.split('/').filter_map(parameter_name) {
            let argument = Arg::new(path_id(parameter)).value_name(parameter.to_uppercase());
            command =
                command.arg(if self.is_scope(parameter) { tenant_flag(argument) } else { argument.required(true) });
        }
        for input in self.filters() {
            let argument = input.argument().required(input.is_required);
            command =
                command.arg(if input.flag() == TENANT { argument.short('t').env("QOD_TENANT") } else { argument });
        }
        if self.takes(AFTER) {
            let limit = Arg::new(LIMIT).long(LIMIT).value_name("N").value_parser(value_parser!(u32).range(1..));
            command = command
                .arg(limit.default_value(self.takes("from").then_some(NEWEST_RECORDS)).help("At most this many"));
        }
        if self.operation.body.is_some() {
            command =
                command.args(self.fields().map(|field| self.field_argument(field))).arg(arguments::file_argument());
        }
        if self.operation.method == Method::PATCH {
            let fields = PossibleValuesParser::new(self.fields().map(Input::flag));
            let unset = Arg::new(UNSET).long(UNSET).value_name("FIELD").action(ArgAction::Append).value_parser(fields);
            command = command.arg(unset.hide_possible_values(true).help("Reset the field of that flag to its default"));
        }
        if self.operation.takes_if_match {
            command = IfMatch::augment_args(command);
        }
        if self.operation.returns_etag {
            command = SaveETag::augment_args(command);
        }
        client::Options::augment_args(Output::augment_args(command)).about(self.operation.summary.clone())
    }

    fn field_argument(&self, field: &Input) -> Arg {
        let argument = if field.is_name() { field.argument().long(None) } else { field.argument() };
        let is_needed = field.is_required && field.kind != Kind::Secret && self.operation.method != Method::PATCH;
        if is_needed { argument.required_unless_present(FILE) } else { argument }
    }

    pub async fn run(&self, matches: &ArgMatches) -> Result<()> {
        let output = Output::from_arg_matches(matches)?;
        let client = client::Options::from_arg_matches(matches)?.connect()?;
        let segments = self.segments(&client, matches)?;
        let request = self.request(&client, &segments, matches)?;
        if self.takes(AFTER) {
            let limit = matches.get_one::<u32>(LIMIT).map_or(usize::MAX, |limit| *limit as usize);
            return output.print(&pages(&client, request, limit).await?.into(), self.entry.columns);
        }
        let reply = self.send(&client, &segments, request, matches).await?;
        if self.operation.returns_etag {
            SaveETag::from_arg_matches(matches)?.save(&reply)?;
        }
        if self.operation.method == Method::GET {
            output.print_comment(conditional::comment(&reply))?;
        }
        match reply {
            reply if reply.status() == StatusCode::NO_CONTENT => output.print_done(),
            reply if self.operation.method == Method::DELETE => output.print_changes(reply.json().await?, false),
            reply => output.print(&reply.json().await?, self.entry.columns),
        }
    }

    fn segments<'a>(&'a self, client: &'a Client, matches: &'a ArgMatches) -> Result<Vec<&'a str>> {
        let segment = |template| match parameter_name(template) {
            Some(name) => matches.get_one(&path_id(name)).or(client.tenant.as_ref()).map(String::as_str),
            None => Some(template),
        };
        let segments = self.operation.path.split('/').skip(1).map(segment).collect::<Option<Vec<_>>>();
        segments.context("name a tenant with --tenant or QOD_TENANT")
    }

    fn request(&self, client: &Client, segments: &[&str], matches: &ArgMatches) -> Result<RequestBuilder> {
        let mut request = client.request(self.operation.method.clone(), segments)?;
        for input in self.filters() {
            request =
                input.value(matches)?.iter().fold(request, |request, value| request.query(&[(&input.keys[0], value)]));
        }
        Ok(request)
    }

    /// The ETag that it sends is the one given, else the one in the file, else the entry's when the command began.
    async fn send(
        &self,
        client: &Client,
        segments: &[&str],
        request: RequestBuilder,
        matches: &ArgMatches,
    ) -> Result<Response> {
        let Operation { method, takes_if_match, is_on_entry, .. } = &self.operation;
        let (fields, text) = arguments::read_file(matches)?;
        let mut precondition = IfMatch { etag: None };
        if *takes_if_match {
            let in_file = conditional::etag_in_file(&text, client.url_of(segments)?.path());
            precondition.etag = IfMatch::from_arg_matches(matches)?.etag.or(in_file);
        }
        let snapshot = match precondition.etag {
            None if *takes_if_match && *is_on_entry => Some(Snapshot::read(client, segments).await?),
            _ => None,
        };
        let body = self.operation.body.as_ref().map(|_| self.body(fields, matches, segments.last().copied()));
        let body = body.transpose()?;
        let request = body.iter().fold(request, RequestBuilder::json);
        match snapshot {
            Some(snapshot) => snapshot.write(request, body.as_ref().filter(|_| *method == Method::PATCH)).await,
            None => client.send(precondition.add_to(request)).await,
        }
    }

    fn body(&self, mut body: Value, matches: &ArgMatches, last_segment: Option<&str>) -> Result<Value> {
        let unset: Vec<&String> = matches.try_get_many(UNSET).ok().flatten().into_iter().flatten().collect();
        for field in self.operation.body.iter().flatten() {
            let value = match self.is_in_path(field) {
                true => last_segment.map(Value::from),
                false => field.value(matches)?.or_else(|| unset.contains(&&field.flag()).then_some(Value::Null)),
            };
            value.into_iter().for_each(|value| field.place(&mut body, value));
        }
        Ok(body)
    }

    fn takes(&self, query: &str) -> bool {
        self.operation.query.iter().any(|input| input.flag() == query)
    }

    /// The query's parameters, but for paging, which the command does itself.
    fn filters(&self) -> impl Iterator<Item = &Input> {
        self.operation.query.iter().filter(|input| ![LIMIT, AFTER].contains(&input.flag().as_str()))
    }

    fn fields(&self) -> impl Iterator<Item = &Input> {
        self.operation.body.iter().flatten().filter(|field| !self.is_in_path(field))
    }

    /// A resource that exists is named once, in the path.
    fn is_in_path(&self, field: &Input) -> bool {
        field.is_name() && self.operation.method != Method::POST
    }

    /// The tenant is a flag where it says where to look, and an argument where it is the thing itself.
    fn is_scope(&self, parameter: &str) -> bool {
        parameter == TENANT && !self.operation.path.ends_with("{tenant}")
    }
}

fn parameter_name(segment: &str) -> Option<&str> {
    segment.strip_prefix('{')?.strip_suffix('}')
}

fn path_id(parameter: &str) -> String {
    format!("path:{parameter}")
}

fn tenant_flag(argument: Arg) -> Arg {
    argument.short('t').long(TENANT).env("QOD_TENANT").help("The tenant [default: your own]")
}

async fn pages(client: &Client, request: RequestBuilder, limit: usize) -> Result<Vec<Value>> {
    let (mut items, mut after) = (Vec::new(), None);
    loop {
        let request = request.try_clone().context("a list takes no body")?;
        let request = request.query(&[(LIMIT, LARGEST_PAGE.min(limit - items.len()))]).query(&[(AFTER, &after)]);
        let page: Page = client.send(request).await?.json().await?;
        items.extend(page.items);
        after = page.next;
        if after.is_none() {
            return Ok(items);
        }
        if items.len() >= limit {
            eprintln!("There are more than these {limit}: raise --limit to see them.");
            return Ok(items);
        }
    }
}
