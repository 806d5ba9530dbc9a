// DuckDB keeps one description of each Postgres table for all connections. CREATE TABLE puts the user's definition
// there at once, and no rollback takes it out. Read through that, the real table gives other columns' values, or a
// crash.
#include "duckdb/catalog/catalog_entry/schema_catalog_entry.hpp"
#include "gates.hpp"

#include <mutex>

namespace qod {

namespace {

struct OpenChanges;

std::mutex lock;
// The tables that open transactions have created, in any database of the process.
std::multimap<Words, const OpenChanges *> created;
idx_t times_cleared = 0;

Words KeyOf(SchemaCatalogEntry &schema, const string &table) {
	auto catalog = to_string(reinterpret_cast<uintptr_t>(&schema.catalog));
	return {catalog, StringUtil::Lower(schema.name), StringUtil::Lower(table)};
}

// What a connection's transaction has done to the definitions in Postgres sources.
struct OpenChanges : ClientContextState {
	static OpenChanges &Of(ClientContext &context) {
		return *context.registered_state->GetOrCreate<OpenChanges>("qod_open_changes");
	}
	void TransactionCommit(MetaTransaction &, ClientContext &context) override {
		End(context);
	}
	void TransactionRollback(MetaTransaction &, ClientContext &context) override {
		End(context);
	}
	// If the cache cannot be cleared, the names stay refused.
	void End(ClientContext &context) {
		has_renamed = false;
		if (!std::exchange(has_created, false) ||
		    Connection(*context.db).Query("CALL system.main.pg_clear_cache()")->HasError()) {
			return;
		}
		std::lock_guard guard(lock);
		times_cleared++;
		for (auto each = created.begin(); each != created.end();) {
			each = each->second == this ? created.erase(each) : std::next(each);
		}
	}

	bool has_created = false;
	bool has_renamed = false;
};

bool IsPostgres(Catalog &catalog) {
	return catalog.GetCatalogType() == "postgres";
}

} // namespace

void NoteRemoteCreate(ClientContext &context, SchemaCatalogEntry &schema, const string &table) {
	if (IsPostgres(schema.catalog)) {
		auto &own = OpenChanges::Of(context);
		own.has_created = true;
		std::lock_guard guard(lock);
		created.emplace(KeyOf(schema, table), &own);
	}
}

void NoteRemoteRename(ClientContext &context, Catalog &catalog) {
	if (IsPostgres(catalog)) {
		OpenChanges::Of(context).has_renamed = true;
	}
}

void RefuseAfterRemoteRename(ClientContext &context, Catalog &catalog) {
	// Its keys and partitions are looked up on another connection, which does not see the new names.
	if (IsPostgres(catalog) && OpenChanges::Of(context).has_renamed) {
		throw InvalidInputException(
		    "qod cannot check a change of rows in a Postgres source in the transaction that has "
		    "renamed something there: commit the rename first");
	}
}

optional_ptr<CatalogEntry> FindRemoteTable(ClientContext &context, SchemaCatalogEntry &schema, const string &table,
                                           const std::function<optional_ptr<CatalogEntry>()> &find) {
	auto own = &OpenChanges::Of(context);
	std::unique_lock guard(lock);
	for (;;) {
		auto before = times_cleared;
		guard.unlock();
		auto entry = find();
		guard.lock();
		auto [first, last] = created.equal_range(KeyOf(schema, table));
		if (std::any_of(first, last, [&](auto &each) { return each.second != own; })) {
			throw TransactionException("Transaction conflict - another transaction is creating or replacing %s", table);
		}
		if (times_cleared == before) {
			return entry;
		}
	}
}

} // namespace qod
