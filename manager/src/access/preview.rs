//! Writes the query that shows a few rows of a table as a user would see them. The manager never runs it: an admin
//! does, as themselves, and the node applies the user's policies with the code that it would use for the user.

use qod_policy::{TableName, Verdict, quote_identifier, quote_literal};
use serde::Deserialize;
use utoipa::ToSchema;

use crate::auth::Permit;
use crate::error::{Error, Result};
use crate::lake::Lake;
use crate::service::Service;

const ROWS: u8 = 20;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Preview {
    catalog: String,
    schema: String,
    table: String,
    /// Those that the user is denied are left out.
    columns: Vec<String>,
}

impl Service {
    /// `None` if the user can read none of the columns.
    pub(super) async fn preview(
        &self,
        permit: &Permit,
        lake: &Lake,
        table: &Preview,
        verdict: &Verdict,
    ) -> Result<Option<String>> {
        let _turn = self.searches.enter(permit.tenant().id).await;
        let (name, mut roles) = (TableName::new(&table.catalog, &table.schema, &table.table), verdict.roles.clone());
        for role in &mut roles {
            role.row_policies.retain(|policy| policy.tables().matches(&name));
            role.column_policies.retain(|policy| policy.tables().matches(&name));
        }
        // The node would refuse a faulty policy too, but would not say what is wrong with it.
        let check = self.check_policies(&mut *self.store.slow.acquire().await?, permit.tenant(), roles).await?;
        if let Some(fault) = check.faults.first() {
            return Err(Error::invalid(fault));
        }
        let verdict = Verdict { mentions: Vec::new(), ..verdict.clone() };
        let access = self.table_access(lake, std::slice::from_ref(&verdict), &name).await?.pop();
        let Some(denied) = access.filter(|access| access.readable).map(|access| access.denied) else { return Ok(None) };

        let shown = table.columns.iter().filter(|column| !denied.iter().any(|it| it.eq_ignore_ascii_case(column)));
        let columns: Vec<_> = shown.map(|column| format!("t.{}", quote_identifier(column))).collect();
        let verdict = quote_literal(&serde_json::to_string(&verdict).map_err(Error::internal)?);
        // It comes first, so that a view is bound with the user's `current_user`.
        let from = format!("system.main.qod_preview({verdict}) p, {} t", name.quoted());
        Ok((!columns.is_empty()).then(|| format!("SELECT {} FROM {from} LIMIT {ROWS}", columns.join(", "))))
    }
}
