// DuckDB keeps one description of each Postgres table for all connections. DDL changes that at once, and no rollback
// changes it back. Read through it, the real table gives other columns' values, or a crash.
#include "duckdb/catalog/catalog_entry/schema_catalog_entry.hpp"
#include "gates.hpp"

#include <mutex>

namespace qod {

namespace {

struct OpenChanges;

std::mutex lock;
// The tables that open transactions have created or altered, in any database of the process.
std::multimap<Words, const OpenChanges *> defined;
idx_t times_ended = 0;

Words KeyOf(SchemaCatalogEntry &schema, const string &table) {
	auto catalog = to_string(reinterpret_cast<uintptr_t>(&schema.catalog));
	return {catalog, StringUtil::Lower(schema.name), StringUtil::Lower(table)};
}

// What a connection's transaction has done to the definitions in Postgres sources.
struct OpenChanges : ClientContextState {
	static OpenChanges &Of(ClientContext &context) {
		return *context.registered_state->GetOrCreate<OpenChanges>("qod_open_changes");
	}
	void TransactionCommit(MetaTransaction &, ClientContext &) override {
		End();
	}
	void TransactionRollback(MetaTransaction &, ClientContext &context) override {
		// If the cache cannot be cleared, the names stay refused.
		if (!has_defined || !Connection(*context.db).Query("CALL system.main.pg_clear_cache()")->HasError()) {
			End();
		}
	}
	void End() {
		has_renamed = false;
		if (!std::exchange(has_defined, false)) {
			return;
		}
		std::lock_guard guard(lock);
		times_ended++;
		for (auto each = defined.begin(); each != defined.end();) {
			each = each->second == this ? defined.erase(each) : std::next(each);
		}
	}

	bool has_defined = false;
	bool has_renamed = false;
};

bool IsPostgres(Catalog &catalog) {
	return catalog.GetCatalogType() == "postgres";
}

} // namespace

void NoteRemoteDefinition(ClientContext &context, SchemaCatalogEntry &schema, const string &table) {
	if (IsPostgres(schema.catalog)) {
		auto &own = OpenChanges::Of(context);
		own.has_defined = true;
		std::lock_guard guard(lock);
		defined.emplace(KeyOf(schema, table), &own);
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
		auto before = times_ended;
		guard.unlock();
		auto entry = find();
		guard.lock();
		auto [first, last] = defined.equal_range(KeyOf(schema, table));
		if (std::any_of(first, last, [&](auto &each) { return each.second != own; })) {
			throw TransactionException("Transaction conflict - another transaction is changing the definition of %s",
			                           table);
		}
		if (times_ended == before) {
			return entry;
		}
	}
}

} // namespace qod
