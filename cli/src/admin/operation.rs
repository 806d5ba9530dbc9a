//! What the OpenAPI document says of an operation: its route, and the inputs that become arguments.

use anyhow::{Context, Result};
use reqwest::Method;
use serde_json::Value;

/// The fields that name a new resource.
const NAMES: [&str; 3] = ["name", "username", "alias"];

pub struct Document(Value);

pub struct Route<'a> {
    pub method: &'a str,
    pub path: &'a str,
    pub spec: &'a Value,
}

pub struct Operation {
    pub method: Method,
    pub path: String,
    pub summary: String,
    pub query: Vec<Input>,
    /// None if it takes no body.
    pub body: Option<Vec<Input>>,
    pub takes_if_match: bool,
    pub returns_etag: bool,
    /// Whether its path is that of one entry of a manifest, rather than of a list or of a part of an entry.
    pub is_on_entry: bool,
}

pub struct Input {
    /// The keys that lead to it, which are several within a nested object.
    pub keys: Vec<String>,
    pub kind: Kind,
    pub is_list: bool,
    pub is_required: bool,
    pub default: Option<String>,
    pub help: String,
}

#[derive(PartialEq, Eq)]
pub enum Kind {
    /// With its choices, if it has any.
    Text(Vec<String>),
    Integer,
    Boolean,
    Secret,
    /// Given as YAML or JSON.
    Structure,
}

impl Input {
    pub fn is_name(&self) -> bool {
        self.is_required && matches!(&self.keys[..], [key] if NAMES.contains(&key.as_str()))
    }
}

impl Document {
    pub fn of_manager() -> Result<Self> {
        Ok(Self(serde_json::to_value(qod_manager::openapi())?))
    }

    pub fn routes(&self) -> impl Iterator<Item = Route<'_>> {
        members(&self.0["paths"])
            .flat_map(|(path, item)| members(item).map(|(method, spec)| Route { method, path, spec }))
    }

    pub fn route(&self, id: &str) -> Result<Route<'_>> {
        self.routes().find(|route| route.spec["operationId"] == id).with_context(|| format!("the API has no {id}"))
    }

    pub fn operation(&self, id: &str) -> Result<Operation> {
        let Route { method, path, spec } = self.route(id)?;
        let parameters = || spec["parameters"].as_array().into_iter().flatten();
        let query = parameters().filter(|each| each["in"] == "query").map(|parameter| {
            let (name, is_required) = (text(&parameter["name"]), parameter["required"] == true);
            self.input(vec![name], &parameter["schema"], is_required, &parameter["description"])
        });
        // A patch can set whatever a replacement can.
        let with_body = if method == "patch" { &self.0["paths"][path]["put"] } else { spec };
        let body = with_body.pointer("/requestBody/content/application~1json/schema");
        Ok(Operation {
            method: method.to_uppercase().parse()?,
            path: path.to_owned(),
            summary: text(&spec["summary"]),
            query: query.collect(),
            body: body.map(|schema| self.fields(&[], self.resolve(schema))),
            takes_if_match: method != "get" && parameters().any(|each| each["name"] == "If-Match"),
            returns_etag: members(&spec["responses"]).any(|(_, reply)| reply.pointer("/headers/ETag").is_some()),
            is_on_entry: self.0["paths"][path].get("patch").is_some(),
        })
    }

    /// The fields of an object, with those of the objects within it in their place.
    fn fields(&self, within: &[String], object: &Value) -> Vec<Input> {
        let field = |(key, schema): (&String, &Value)| {
            let keys = [within, std::slice::from_ref(key)].concat();
            if self.resolve(schema).get("properties").is_some() {
                return self.fields(&keys, self.resolve(schema));
            }
            let is_listed = object["required"].as_array().is_some_and(|names| names.iter().any(|name| name == key));
            vec![self.input(keys, schema, is_listed && within.is_empty(), &present(schema)["description"])]
        };
        members(&object["properties"]).filter(|(_, schema)| schema["readOnly"] != true).flat_map(field).collect()
    }

    fn input(&self, keys: Vec<String>, schema: &Value, is_required: bool, description: &Value) -> Input {
        let item = self.resolve(schema).get("items");
        let value = self.resolve(item.unwrap_or(schema));
        // A type that may be null is a list of two.
        let kind = match value["type"].get(0).unwrap_or(&value["type"]).as_str() {
            _ if present(schema)["$ref"] == "#/components/schemas/Secret" => Kind::Secret,
            Some("string") => Kind::Text(value["enum"].as_array().into_iter().flatten().map(text).collect()),
            Some("integer") => Kind::Integer,
            Some("boolean") => Kind::Boolean,
            _ => Kind::Structure,
        };
        let help = text(if description.is_null() { &schema["description"] } else { description });
        let default = [present(schema), schema].into_iter().find_map(|schema| match &schema["default"] {
            Value::Null => None,
            Value::String(text) => Some(text.clone()).filter(|text| !text.is_empty()),
            other => Some(other.to_string()),
        });
        Input { keys, kind, is_list: item.is_some(), is_required, default, help }
    }

    /// What a schema stands for, past references.
    pub fn resolve<'a>(&'a self, schema: &'a Value) -> &'a Value {
        let schema = present(schema);
        let target = schema["$ref"].as_str().and_then(|reference| self.0.pointer(reference.strip_prefix('#')?));
        target.map_or(schema, |target| self.resolve(target))
    }
}

/// The other half of "null or this".
fn present(schema: &Value) -> &Value {
    match schema["oneOf"].as_array().map(Vec::as_slice) {
        Some([null, other] | [other, null]) if null["type"] == "null" => other,
        _ => schema,
    }
}

fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().replace('\n', " ")
}
