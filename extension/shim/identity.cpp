// Describes a table to Rust, which finds the names that its ids have had. Later questions name it by a handle.
#include "duckdb/catalog/catalog_entry/schema_catalog_entry.hpp"
#include "duckdb/parser/expression/constant_expression.hpp"
#include "duckdb/planner/parsed_data/bound_create_table_info.hpp"
#include "ducklake/ducklake.hpp"

namespace qod {

namespace {

Words Concat(Words first, const Words &second) {
	first.insert(first.end(), second.begin(), second.end());
	return first;
}

// `name` is the one that the table has, or is to get.
Words Describe(ClientContext &context, const Words &name, TableCatalogEntry &table) {
	auto lake = IsDuckLake(table.catalog) ? static_cast<DuckLakeTable *>(&table) : nullptr;
	auto words = Concat(name, VersionOf(context, table.catalog));
	words.push_back(lake && lake->table_id < DuckLakeTable::FIRST_UNCOMMITTED_ID ? lake->table_uuid : "");
	for (auto &column : table.GetColumns().Logical()) {
		auto field = lake ? to_string(FieldOf(table, column).id) : "";
		words.insert(words.end(), {column.Name(), field, HasDefault(column) ? "default" : ""});
	}
	return words;
}

Words Describe(ClientContext &context, const Words &name, const vector<string> &columns,
               const case_insensitive_set_t &with_default = {}) {
	auto words = With(Concat(name, VersionOf(context, Catalog::GetCatalog(context, name[0]))), "");
	for (auto &column : columns) {
		words.insert(words.end(), {column, "", with_default.count(column) ? "default" : ""});
	}
	return words;
}

string Identify(const Session &session, const Words &description) {
	return session.Ask(QOD_IDENTIFY, QOD_TABLE, QOD_ALTER, description).All(QOD_TEXT)[0];
}

// The catalog's history has only the names that have been committed.
struct UncommittedHolders : ClientContextState {
	static UncommittedHolders &Of(ClientContext &context) {
		return *context.registered_state->GetOrCreate<UncommittedHolders>("qod_uncommitted_holders");
	}
	static Words Key(const Words &table, const string &name) {
		return {table[0], StringUtil::Lower(table[1]), StringUtil::Lower(name)};
	}
	// The tables that have had a name and that the open transaction has changed: as they are now, and as they last were
	// under that name. `taker` is the one that is being renamed, if any.
	vector<Words> Descriptions(ClientContext &context, const Words &key, const CatalogEntry *taker) {
		vector<Words> all;
		for (auto id : ids_by_name[key]) {
			auto &last = by_id[{key[0], id}];
			EntryLookupInfo lookup(CatalogType::TABLE_ENTRY, last[2]);
			auto now = Catalog::GetEntry(context, last[0], last[1], lookup, OnEntryNotFound::RETURN_NULL);
			auto table =
			    now && now->type == CatalogType::TABLE_ENTRY ? static_cast<DuckLakeTable *>(now.get()) : nullptr;
			if (!table || table->table_id != id) {
				all.push_back(last);
			} else if (table != taker) {
				all.push_back(Describe(context, NameOf(*table), *table));
			}
		}
		for (auto holder = by_name[key].rbegin(); holder != by_name[key].rend(); holder++) {
			all.push_back(holder->second);
		}
		return all;
	}
	void TransactionBegin(MetaTransaction &, ClientContext &) override {
		by_name.clear();
		by_id.clear();
		ids_by_name.clear();
	}
	// Each description is from before a change.
	std::map<Words, std::map<idx_t, Words>> by_name;
	std::map<pair<string, idx_t>, Words> by_id;
	std::map<Words, std::set<idx_t>> ids_by_name;
};

// `replaced` has the handle of the table that goes in the same step, if one does.
void AskOfNewName(const Session &session, Words replaced, const Words &description,
                  const CatalogEntry *taker = nullptr) {
	auto &context = session.context;
	auto &holders = UncommittedHolders::Of(context);
	Words earlier;
	for (auto &holder : holders.Descriptions(context, holders.Key(description, description[2]), taker)) {
		earlier.push_back(Identify(session, holder));
	}
	replaced = Concat(earlier, replaced);
	session.Ask(QOD_NEW_NAME, Concat({StringUtil::Join(replaced, " ")}, description));
	RequireStagingName(session, {description[0], description[1], description[2]}, taker);
}

} // namespace

Words VersionOf(ClientContext &context, Catalog &catalog) {
	if (!IsDuckLake(catalog)) {
		return {"", ""};
	}
	return {to_string(catalog.GetOid()), to_string(catalog.GetCatalogVersion(context).GetIndex())};
}

bool HasDefault(const ColumnDefinition &column) {
	if (column.Generated() || !column.HasDefaultValue()) {
		return false;
	}
	auto &value = column.DefaultValue();
	return value.GetExpressionClass() != ExpressionClass::CONSTANT || !value.Cast<ConstantExpression>().value.IsNull();
}

string Identify(const Session &session, TableCatalogEntry &table, qod_use use) {
	return session.Ask(QOD_IDENTIFY, QOD_TABLE, use, Describe(session.context, NameOf(table), table)).All(QOD_TEXT)[0];
}

string Identify(const Session &session, const Words &name, const vector<string> &columns) {
	return session.Ask(QOD_IDENTIFY, Describe(session.context, name, columns)).All(QOD_TEXT)[0];
}

void NoteHolder(const Session &session, CatalogEntry &entry) {
	if (entry.type == CatalogType::TABLE_ENTRY && IsDuckLake(entry.ParentCatalog())) {
		auto &table = static_cast<DuckLakeTable &>(entry);
		auto &holders = UncommittedHolders::Of(session.context);
		auto last = Describe(session.context, NameOf(table), table);
		holders.by_name[holders.Key(last, table.name)][table.table_id] = last;
		holders.by_id[{last[0], table.table_id}] = last;
		auto names = session.Ask(QOD_IDENTIFY, QOD_TABLE, QOD_ALTER, last).All(QOD_TEXT);
		for (idx_t i = 1; i < names.size(); i++) {
			holders.ids_by_name[holders.Key(last, names[i])].insert(table.table_id);
		}
	}
}

void RequireStagingName(const Session &session, const Words &copy, const CatalogEntry *taker) {
	auto &context = session.context;
	auto &holders = UncommittedHolders::Of(context);
	for (auto &name : session.Ask(QOD_ORIGINALS, copy).All(QOD_TEXT)) {
		for (auto &holder : holders.Descriptions(context, holders.Key(copy, name), taker)) {
			holder[2] = name;
			session.Ask(QOD_COPY, {Identify(session, holder)});
		}
		EntryLookupInfo lookup(CatalogType::TABLE_ENTRY, name);
		auto original = Catalog::GetEntry(context, copy[0], copy[1], lookup, OnEntryNotFound::RETURN_NULL);
		if (original && original->type == CatalogType::TABLE_ENTRY && IsDuckLake(original->ParentCatalog())) {
			session.Ask(QOD_COPY, {Identify(session, original->Cast<TableCatalogEntry>(), QOD_ALTER)});
		}
	}
}

void RequireDrop(const Session &session, CatalogEntry &entry) {
	if (entry.type == CatalogType::TABLE_ENTRY && IsDuckLake(entry.ParentCatalog())) {
		session.Ask(QOD_DROP_TABLE, {Identify(session, entry.Cast<TableCatalogEntry>(), QOD_ALTER)});
	}
}

void RequireNewName(const Session &session, const Words &name, TableCatalogEntry &renamed) {
	AskOfNewName(session, {}, Describe(session.context, name, renamed), &renamed);
}

void RequireNewName(const Session &session, BoundCreateTableInfo &created) {
	auto &info = created.Base();
	Words name {created.schema.catalog.GetName(), created.schema.name, info.table};
	auto transaction = created.schema.catalog.GetCatalogTransaction(session.context);
	auto existing = created.schema.GetEntry(transaction, CatalogType::TABLE_ENTRY, info.table);
	if (existing && info.on_conflict != OnCreateConflict::REPLACE_ON_CONFLICT) {
		return;
	}
	NoteRemoteDefinition(session.context, created.schema, info.table);
	auto replaces = existing && existing->type == CatalogType::TABLE_ENTRY;
	auto replaced = replaces ? Words {Identify(session, existing->Cast<TableCatalogEntry>(), QOD_ALTER)} : Words();
	case_insensitive_set_t with_default;
	for (auto &column : info.columns.Logical()) {
		if (HasDefault(column)) {
			with_default.insert(column.Name());
		}
	}
	AskOfNewName(session, replaced, Describe(session.context, name, info.columns.GetColumnNames(), with_default));
}

} // namespace qod
