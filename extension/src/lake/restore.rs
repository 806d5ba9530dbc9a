//! Notices that a catalog has been restored to an earlier state while this process runs.
//!
//! DuckLake caches schemas and statistics by counters that later commits then use again, and the result cache goes by
//! snapshot ids. So the process remembers the newest snapshot that it has seen, with its time, and relies on a catalog
//! only while that is still part of its history.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

/// How the first query of a DuckLake transaction starts, and the part of it that finds the snapshot.
const FIRST_QUERY: &str = "SELECT * FROM postgres_query(";
const LATEST_SNAPSHOT: &str = r#"SELECT MAX(snapshot_id) FROM "public".ducklake_snapshot"#;
/// DuckLake's error when that query finds none.
pub const NO_SNAPSHOT: &str = "No snapshot found in DuckLake";

/// Times are microseconds on Postgres's clock.
#[derive(Clone, Copy)]
struct Seen {
    id: u64,
    committed_at: i64,
    seen_at: i64,
}

static NEWEST: Mutex<Option<Seen>> = Mutex::new(None);
static IN_USE: AtomicBool = AtomicBool::new(false);

fn micros(time: &str) -> String {
    format!("(extract(epoch FROM {time}) * 1000000)::bigint")
}

/// The condition that the catalog still has this snapshot, or has expired it and has a later one.
fn still_holds(Seen { id, committed_at, .. }: Seen) -> String {
    format!(
        "coalesce((SELECT {} = {committed_at} FROM public.ducklake_snapshot WHERE snapshot_id = {id}), \
         (SELECT max(snapshot_id) FROM public.ducklake_snapshot) > {id})",
        micros("snapshot_time")
    )
}

/// Has a DuckLake transaction find no snapshot in a catalog that has been restored.
pub fn before_query(sql: &str) -> Option<String> {
    if !sql.trim_start().starts_with(FIRST_QUERY) || !sql.contains(LATEST_SNAPSHOT) {
        return None;
    }
    IN_USE.store(true, Ordering::Relaxed);
    let newest = (*NEWEST.lock())?;
    // A Postgres transaction that began earlier may not see that snapshot.
    let condition = format!("{} <= {} OR {}", micros("now()"), newest.seen_at, still_holds(newest));
    Some(sql.replacen(LATEST_SNAPSHOT, &format!("{LATEST_SNAPSHOT} WHERE {condition}"), 1))
}

/// Whether a DuckLake transaction has begun since the last call, and so may have cached a newer state.
pub fn take_in_use() -> bool {
    IN_USE.swap(false, Ordering::Relaxed)
}

pub fn has_seen(snapshot: u64) -> bool {
    NEWEST.lock().is_some_and(|newest| newest.id >= snapshot)
}

/// The query for Postgres whose values [`note_latest`] takes. It holds no quotes.
pub fn latest_query() -> String {
    let holds = NEWEST.lock().map_or_else(|| "true".into(), still_holds);
    of_latest(&format!("({holds})::int, snapshot_id, {}, {}", micros("snapshot_time"), micros("clock_timestamp()")))
}

/// A quicker one, for the latest snapshot's id and time.
pub fn quick_query() -> String {
    of_latest(&format!("snapshot_id, {}", micros("snapshot_time")))
}

fn of_latest(values: &str) -> String {
    format!(
        "SELECT unnest(ARRAY[{values}]) FROM \
         (SELECT snapshot_id, snapshot_time FROM public.ducklake_snapshot ORDER BY snapshot_id DESC LIMIT 1) latest"
    )
}

/// Gives the latest snapshot, if the values of [`quick_query`] are those of the newest that has been seen.
pub fn unchanged(values: &[i64]) -> Option<u64> {
    NEWEST.lock().filter(|newest| values == [newest.id.cast_signed(), newest.committed_at]).map(|newest| newest.id)
}

/// Gives the latest snapshot, or `None` if the catalog has been restored. No two calls may overlap with their queries.
pub fn note_latest([holds, id, committed_at, seen_at]: [i64; 4]) -> Option<u64> {
    let id = u64::try_from(id).ok().filter(|_| holds == 1)?;
    let mut newest = NEWEST.lock();
    if newest.is_none_or(|newest| newest.id != id) {
        *newest = Some(Seen { id, committed_at, seen_at });
    }
    Some(id)
}
