//! A node's pod: the operator's template, with the node's name and size.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use qod_protocol::node::{MemoryThresholds, result_cache_bytes};
use ring::digest::{SHA256, digest};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::scale::{Member, Shape};

/// Marks the pods that are this installation's to delete.
pub const OWNER_LABEL: &str = "qod/owner";
const DIGEST: &str = "qod/digest";
const GENERATION: &str = "qod/generation";
/// With a dash and the digest, a pod's name fits a DNS label.
const READABLE_NAME: usize = 42;
const SIDECAR_MIB: u64 = 192;

/// A pod as the API lists it.
#[derive(Deserialize)]
pub struct Listed {
    pub metadata: Metadata,
    #[serde(default)]
    status: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub uid: String,
    /// When its time to stop runs out.
    pub deletion_timestamp: Option<DateTime<Utc>>,
    #[serde(default)]
    annotations: HashMap<String, String>,
}

impl Listed {
    /// As after an eviction. The kubelet never starts such a pod again.
    pub fn has_ended(&self) -> bool {
        matches!(self.status["phase"].as_str(), Some("Failed" | "Succeeded"))
    }

    pub fn is_ready(&self) -> bool {
        let mut conditions = self.status["conditions"].as_array().into_iter().flatten();
        conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
    }

    pub fn is_like(&self, wanted: &Value) -> bool {
        self.shares(DIGEST, wanted)
    }

    pub fn has_generation_of(&self, wanted: &Value) -> bool {
        self.shares(GENERATION, wanted)
    }

    fn shares(&self, annotation: &str, wanted: &Value) -> bool {
        self.metadata.annotations.get(annotation).map(String::as_str)
            == wanted["metadata"]["annotations"][annotation].as_str()
    }
}

pub struct Template {
    /// Begins each pod's name, and is the value of its owner label.
    pub name: String,
    pod: Value,
}

/// Long enough that no tenant can search for a pool name that takes another's pod.
fn fingerprint(text: &str) -> String {
    hex::encode(&digest(&SHA256, text.as_bytes()).as_ref()[..10])
}

impl Template {
    pub fn parse(text: &str) -> Result<Self> {
        let invalid = |why: &dyn std::fmt::Display| Error::invalid(format_args!("the node pod's template: {why}"));
        let pod: Value = serde_json::from_str(text).map_err(|error| invalid(&error))?;
        let name = pod["metadata"]["name"].as_str().ok_or_else(|| invalid(&"metadata.name is missing"))?.to_owned();
        if !pod["spec"]["containers"][0]["env"].is_array() {
            return Err(invalid(&"its first container must be the sidecar, with an `env`"));
        }
        // These are written into.
        let maps = ["/metadata/labels", "/metadata/annotations", "/spec/containers/0/resources"];
        let sizes = ["/spec/containers/0/resources/requests", "/spec/containers/0/resources/limits"];
        let is_no_map = |path: &&str| pod.pointer(path).is_some_and(|value| !value.is_object() && !value.is_null());
        match maps.into_iter().chain(sizes).find(is_no_map) {
            Some(path) => Err(invalid(&format_args!("{path} must be an object"))),
            None => Ok(Self { name, pod }),
        }
    }

    /// A node's pod always has the same name, so no two can serve it, however many managers ask.
    pub fn pod(&self, pool: &Shape, node: &Member) -> (String, Value) {
        let mut readable = format!("{}-{}", self.name, node.id).replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        readable.truncate(READABLE_NAME);
        let name = format!("{readable}-{}", fingerprint(&format!("{} {}", self.name, node.id)));

        let mut pod = self.pod.clone();
        let sidecar = &mut pod["spec"]["containers"][0];
        if let Some(variables) = sidecar["env"].as_array_mut() {
            variables.push(json!({ "name": "QOD_NAME", "value": name }));
            variables.push(json!({ "name": "QOD_NODE", "value": node.id }));
        }
        let limits = &pool.settings.node_limits;
        if let Some(mib) = limits.memory_mib {
            // The node must reach its own limit before the pod does, or the kernel would kill the sidecar too.
            let node = MemoryThresholds::new(u64::from(mib) << 20, result_cache_bytes(limits)).exit;
            let memory = json!(format!("{}Mi", (node >> 20) + SIDECAR_MIB));
            sidecar["resources"]["requests"]["memory"] = memory.clone();
            sidecar["resources"]["limits"]["memory"] = memory;
        }
        if let Some(threads) = limits.threads {
            sidecar["resources"]["requests"]["cpu"] = json!(threads.to_string());
            sidecar["resources"]["limits"]["cpu"] = json!(threads.to_string());
        }
        let digest = fingerprint(&pod.to_string());
        let metadata = &mut pod["metadata"];
        metadata["name"] = json!(name);
        metadata["labels"][OWNER_LABEL] = json!(self.name);
        metadata["annotations"]["qod/node"] = json!(node.id);
        metadata["annotations"][DIGEST] = json!(digest);
        metadata["annotations"][GENERATION] = json!(node.generation.to_string());
        (name, pod)
    }
}
