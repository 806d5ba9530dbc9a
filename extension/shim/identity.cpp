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

// The catalog's history has only the names that have been committed.
struct UncommittedHolders : ClientContextState {
	// The last description of each table that has had the name in the open transaction, by its id.
	static std::map<idx_t, Words> &Of(ClientContext &context, const Words &name) {
		auto &own = *context.registered_state->GetOrCreate<UncommittedHolders>("qod_uncommitted_holders");
		return own.by_name[{name[0], StringUtil::Lower(name[1]), StringUtil::Lower(name[2])}];
	}
	void TransactionBegin(MetaTransaction &, ClientContext &) override {
		by_name.clear();
	}
	std::map<Words, std::map<idx_t, Words>> by_name;
};

// `replaced` has the handle of the table that goes in the same step, if one does.
void AskOfNewName(const Session &session, Words replaced, const Words &description) {
	for (auto &[id, holder] : UncommittedHolders::Of(session.context, description)) {
		replaced.insert(replaced.begin(), session.Ask(QOD_IDENTIFY, QOD_TABLE, QOD_ALTER, holder).All(QOD_TEXT)[0]);
	}
	auto &context = session.context;
	for (auto &name : session.Ask(QOD_NEW_NAME, Concat({StringUtil::Join(replaced, " ")}, description)).All(QOD_TEXT)) {
		for (auto &[id, holder] : UncommittedHolders::Of(context, {description[0], description[1], name})) {
			session.Ask(QOD_COPY, session.Ask(QOD_IDENTIFY, QOD_TABLE, QOD_ALTER, holder).All(QOD_TEXT));
		}
		EntryLookupInfo lookup(CatalogType::TABLE_ENTRY, name);
		auto original =
		    Catalog::GetEntry(context, description[0], description[1], lookup, OnEntryNotFound::RETURN_NULL);
		if (original && original->type == CatalogType::TABLE_ENTRY && IsDuckLake(original->ParentCatalog())) {
			session.Ask(QOD_COPY, {Identify(session, original->Cast<TableCatalogEntry>(), QOD_ALTER)});
		}
	}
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
		auto name = NameOf(table);
		UncommittedHolders::Of(session.context, name)[table.table_id] = Describe(session.context, name, table);
	}
}

void RequireNewName(const Session &session, const Words &name, TableCatalogEntry &renamed) {
	AskOfNewName(session, {}, Describe(session.context, name, renamed));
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
