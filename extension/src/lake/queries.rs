//! Corrections to the queries that DuckLake runs on its catalog. Each is matched against the pinned DuckLake's text,
//! and has a test in `tests/data/` that fails if that text changes.

use std::sync::OnceLock;

use qod_protocol::node::UpkeepStep;

/// The start of the condition that picks the files of a bucket, and what follows the catalog's name in it.
const IN_BUCKET: &str = "data.data_file_id IN (SELECT data_file_id FROM ";
const BUCKETS: &str = ".ducklake_file_partition_value WHERE ";
/// Parts of the query by which a flush of inlined rows finds the positions of the deleted ones in its file.
const ALL_ROWS: &str = "WITH all_rows AS (";
const DELETED_POSITIONS: &str = "SELECT end_snapshot, ROW_NUMBER() OVER (ORDER BY ";
const UNSORTED: &str = "row_id ASC NULLS LAST, begin_snapshot ASC NULLS LAST)";
const UNPARTITIONED: &str = ">= begin_snapshot\n";
/// The conditions by which DuckLake loads how tables are sorted and partitioned.
const LAYOUTS: [&str; 2] = [">= sort.begin_snapshot AND ", ">= part.begin_snapshot AND "];
/// How the first of those queries ends, and a clause that keeps a table's sort keys up to the first that is no column.
const SORT_KEY_ORDER: &str = "ORDER BY sort.table_id, sort.sort_id, sort_expr.sort_key_index";
const LEADING_COLUMNS: &str = r#"QUALIFY bool_and(regexp_full_match(sort_expr.expression, '\w+|"([^"]|"")+"'))
    OVER (PARTITION BY sort.sort_id ORDER BY sort_expr.sort_key_index)"#;
/// How a commit sets a table's bounds on a column, and what it runs instead.
const SET_BOUNDS: &str = "min_value=new_min, max_value=new_max,";
const SET_KNOWN_BOUNDS: &str = "min_value=CASE WHEN min_value IS NOT NULL THEN new_min END, \
                                max_value=CASE WHEN max_value IS NOT NULL THEN new_max END,";

static UPKEEP_STEP: OnceLock<UpkeepStep> = OnceLock::new();

/// Has this process load tables as that step needs them. It must write nothing else.
pub fn load_tables_for(step: UpkeepStep) {
    UPKEEP_STEP.get_or_init(|| step);
}

/// The SQL to run in place of `sql`, if that needs correcting.
pub fn correct(sql: &str) -> Option<String> {
    if !sql.contains(qod_policy::METADATA_CATALOG_PREFIX) {
        return None;
    }
    without_bucket_pruning(sql).or_else(|| refuse_misplaced_deletes(sql)).or_else(|| match UPKEEP_STEP.get()? {
        UpkeepStep::Flush => without_layouts(sql),
        UpkeepStep::Merge => without_sort_expressions(sql),
    })
}

/// DuckLake drops a table's bounds on a column when a file has none or has another type. It then takes the column for
/// one that holds only NULL, and the next file's bounds for the table's. In the batch returned, unknown bounds stay so.
pub fn keep_bounds_unknown(batch: &str) -> String {
    outside_literals(batch, |text| text.replace(SET_BOUNDS, SET_KNOWN_BOUNDS))
}

fn outside_literals(sql: &str, edit: impl Fn(&str) -> String) -> String {
    let parts = sql.split('\'').enumerate();
    parts.map(|(index, text)| if index % 2 == 0 { edit(text) } else { text.into() }).collect::<Vec<_>>().join("'")
}

/// DuckLake skips every file that is not in the wanted bucket of the table's present partitioning, and so all that were
/// written under another or under none.
fn without_bucket_pruning(sql: &str) -> Option<String> {
    let edit = |text: &str| {
        let mut parts = text.split(IN_BUCKET);
        let first = parts.next().unwrap_or_default().to_owned();
        parts.fold(first, |done, part| match part.split_once(BUCKETS) {
            Some((catalog, rest)) if !catalog.contains(')') => {
                format!("{done}NOT EXISTS (FROM {catalog}{BUCKETS}false AND {rest}")
            }
            _ => format!("{done}{IN_BUCKET}{part}"),
        })
    };
    sql.contains(BUCKETS).then(|| outside_literals(sql, edit))
}

/// That query sorts and partitions the rows as Postgres holds them, mostly as text, and so not as the file has them.
fn refuse_misplaced_deletes(sql: &str) -> Option<String> {
    let order = sql.trim_start().strip_prefix(ALL_ROWS)?.trim_start().strip_prefix(DELETED_POSITIONS)?;
    if order.starts_with(UNSORTED) && order.contains(UNPARTITIONED) {
        return None;
    }
    let table = order.split_once("output_position")?.1.lines().nth(1)?.trim();
    let refusal = "a sorted or partitioned table with deleted inlined rows is flushed only by upkeep; run that first";
    Some(format!(
        "{} UNION ALL SELECT error('{refusal}'), 0 {table} WHERE end_snapshot IS NOT NULL",
        sql.trim_end_matches(';')
    ))
}

fn without_layouts(sql: &str) -> Option<String> {
    let condition = LAYOUTS.iter().find(|condition| sql.contains(*condition))?;
    Some(sql.replace(condition, &format!("{condition}false AND ")))
}

fn without_sort_expressions(sql: &str) -> Option<String> {
    let start = sql.trim_end().strip_suffix(SORT_KEY_ORDER)?;
    Some(format!("{start}{LEADING_COLUMNS} {SORT_KEY_ORDER}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const CATALOG: &str = r#""__ducklake_metadata_sales"."public""#;

    #[test]
    fn bucket_pruning_goes_and_pruning_by_statistics_stays() {
        let by_statistics = format!("{IN_BUCKET}col_1_stats WHERE 'a' BETWEEN min_value AND max_value)");
        let by_bucket = format!("{IN_BUCKET}{CATALOG}{BUCKETS}partition_value IN ('3'))");
        let corrected = correct(&format!("{by_statistics} AND {by_bucket}")).unwrap();
        assert_eq!(
            corrected,
            format!("{by_statistics} AND NOT EXISTS (FROM {CATALOG}{BUCKETS}false AND partition_value IN ('3'))")
        );
    }

    #[test]
    fn a_users_constant_stays_as_it_is() {
        let sql =
            format!("FROM {CATALOG}.t WHERE max_value >= 'it''s {IN_BUCKET}x{BUCKETS}y {ALL_ROWS}{DELETED_POSITIONS}'");
        assert_eq!(correct(&sql).unwrap_or(sql.clone()), sql);
        let batch = |set| format!("VALUES ('it''s {SET_BOUNDS}') UPDATE t SET {set}");
        assert_eq!(keep_bounds_unknown(&batch(SET_BOUNDS)), batch(SET_KNOWN_BOUNDS));
    }
}
