// Describes a table to Rust, which finds the names that its ids have had. Later questions name it by a handle.
#include "duckdb/parser/expression/constant_expression.hpp"
#include "ducklake/ducklake.hpp"

namespace qod {

namespace {

// The catalog's name is in the table's. The rest tells which state of it the transaction sees.
Words VersionOf(ClientContext &context, Catalog &catalog) {
	if (!IsDuckLake(catalog)) {
		return {"", ""};
	}
	return {to_string(catalog.GetOid()), to_string(catalog.GetCatalogVersion(context).GetIndex())};
}

Words Joined(Words first, const Words &second) {
	first.insert(first.end(), second.begin(), second.end());
	return first;
}

} // namespace

bool HasDefault(const ColumnDefinition &column) {
	if (column.Generated() || !column.HasDefaultValue()) {
		return false;
	}
	auto &value = column.DefaultValue();
	return value.GetExpressionClass() != ExpressionClass::CONSTANT || !value.Cast<ConstantExpression>().value.IsNull();
}

string Identify(const Session &session, TableCatalogEntry &table, qod_use use) {
	auto lake = IsDuckLake(table.catalog) ? static_cast<DuckLakeTable *>(&table) : nullptr;
	auto words = Joined(NameOf(table), VersionOf(session.context, table.catalog));
	words.push_back(lake && lake->table_id < DuckLakeTable::FIRST_UNCOMMITTED_ID ? lake->table_uuid : "");
	for (auto &column : table.GetColumns().Logical()) {
		auto field = lake ? to_string(*lake->fields->at(column.Logical().index)) : "";
		words.insert(words.end(), {column.Name(), field, HasDefault(column) ? "default" : ""});
	}
	return session.Ask(QOD_IDENTIFY, QOD_TABLE, use, words).All(QOD_TEXT)[0];
}

string Identify(const Session &session, const Words &name, const vector<string> &columns) {
	auto words = Joined(name, {"", "", ""});
	for (auto &column : columns) {
		words.insert(words.end(), {column, "", ""});
	}
	return session.Ask(QOD_IDENTIFY, words).All(QOD_TEXT)[0];
}

void RequireNewName(const Session &session, const Words &name, optional_ptr<TableCatalogEntry> renamed) {
	auto &catalog = Catalog::GetCatalog(session.context, name[0]);
	if (IsDuckLake(catalog)) {
		auto uuid = renamed ? static_cast<DuckLakeTable &>(*renamed).table_uuid : "";
		session.Ask(QOD_NEW_NAME, With(Joined(name, VersionOf(session.context, catalog)), uuid));
	}
}

} // namespace qod
