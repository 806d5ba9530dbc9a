// Lookups that DuckDB makes unwatched, and names that do not resolve. Its errors tell what exists and suggest what is
// near, so qod makes its own.
#include "duckdb/catalog/catalog_entry/index_catalog_entry.hpp"
#include "duckdb/catalog/catalog_entry/schema_catalog_entry.hpp"
#include "duckdb/catalog/catalog_entry/table_catalog_entry.hpp"
#include "duckdb/catalog/catalog_search_path.hpp"
#include "duckdb/function/replacement_scan.hpp"
#include "duckdb/main/client_data.hpp"
#include "duckdb/main/database_manager.hpp"
#include "duckdb/planner/binder.hpp"
#include "gates.hpp"

namespace qod {

Words Complete(ClientContext &context, Words name) {
	auto &path = *ClientData::Get(context).catalog_search_path;
	auto &catalog = name[0], &schema = name[1];
	if (catalog.empty()) {
		catalog = schema.empty() ? path.GetDefault().catalog : path.GetDefaultCatalog(schema);
		schema = schema.empty() ? path.GetDefault().schema : schema;
	}
	catalog = catalog.empty() ? DatabaseManager::GetDefaultDatabase(context) : catalog;
	schema = schema.empty() ? path.GetDefaultSchema(context, catalog) : schema;
	return name;
}

namespace {

constexpr double SAME_WORD_MISSPELT = 0.87;

// The nearest name that the user may see.
string Suggest(Session &session, ClientContext &context, CatalogType type, const Words &name) {
	vector<string> visible;
	if (auto schema = Catalog::GetSchema(context, name[0], name[1], OnEntryNotFound::RETURN_NULL)) {
		schema->Scan(context, type, [&](CatalogEntry &entry) {
			if (session.Sees(NameOf(entry))) {
				visible.push_back(entry.name);
			}
		});
	}
	auto nearest = StringUtil::TopNJaroWinkler(visible, name[2], 1);
	return nearest.empty() ? "" : nearest[0];
}

void ReportMissing(Session &session, ClientContext &context, CatalogType type, const Words &given,
                   OnEntryNotFound if_missing) {
	auto name = Complete(context, given);
	session.Ask(QOD_OBJECT, QOD_TABLE, QOD_DESCRIBE, name);
	if (session.restricted && if_missing == OnEntryNotFound::THROW_EXCEPTION) {
		session.suggestion = Suggest(session, context, type, name);
		throw CatalogException::MissingEntry(type, name[2], session.suggestion);
	}
}

// DuckDB offers a table name that it cannot find to the replacement scans, with its qualifiers. This is the last one.
unique_ptr<TableRef> MissingTable(ClientContext &context, ReplacementScanInput &input,
                                  optional_ptr<ReplacementScanData>) {
	auto session = Session::Of(context);
	if (session && session->depth > 0 && session->asker == QOD_FOR_USER) {
		Words name {input.catalog_name, input.schema_name, input.table_name};
		ReportMissing(*session, context, CatalogType::TABLE_ENTRY, name, OnEntryNotFound::THROW_EXCEPTION);
	}
	return nullptr;
}

bool IsBuiltIn(ClientContext &context, const string &name) {
	return FindBuiltIn(context, CatalogType::SCALAR_FUNCTION_ENTRY, name) ||
	       FindBuiltIn(context, CatalogType::TABLE_FUNCTION_ENTRY, name) ||
	       FindBuiltIn(context, CatalogType::TYPE_ENTRY, name);
}

// What was not found may be hidden (catalog_hooks.cpp), so the answer goes by the grants alone: a refusal where none
// covers the name, or else the nearest built-in name. DuckDB's own suggestion would depend on what is hidden.
string RefuseOrSuggest(Session &session, ClientContext &context, CatalogType type, const string &name) {
	auto is_function = type == CatalogType::SCALAR_FUNCTION_ENTRY || type == CatalogType::TABLE_FUNCTION_ENTRY;
	auto place = session.last_schema;
	auto built_in = Suggest(session, context, type, {SYSTEM_CATALOG, DEFAULT_SCHEMA, name});
	built_in = StringUtil::SimilarityRating(built_in, name) < SAME_WORD_MISSPELT ? "" : built_in;
	if (!place.empty()) {
		session.Ask(QOD_OBJECT, is_function ? QOD_MACRO : QOD_TABLE, QOD_DESCRIBE, With(place, name));
	} else if (!is_function && built_in.empty()) {
		session.Ask(QOD_OBJECT, QOD_TABLE, QOD_DESCRIBE, Complete(context, {"", "", name}));
	}
	return built_in;
}

} // namespace

optional_ptr<CatalogEntry> Resolve(Session &session, ClientContext &context, CatalogType type, Words name, qod_use use,
                                   OnEntryNotFound if_missing) {
	Binder::BindSchemaOrCatalog(context, name[0], name[1]);
	auto find = [&](CatalogType as) {
		return Catalog::GetEntry(context, name[0], name[1], {as, name[2]}, OnEntryNotFound::RETURN_NULL);
	};
	auto entry = find(type);
	if (!entry && type == CatalogType::MACRO_ENTRY) {
		entry = find(CatalogType::TABLE_MACRO_ENTRY);
	}
	if (!entry) {
		ReportMissing(session, context, type, name, if_missing);
	} else if (entry->type == CatalogType::INDEX_ENTRY) { // an index is part of its table
		auto table = NameOf(*entry);
		table[2] = entry->Cast<IndexCatalogEntry>().GetTableName();
		if (!session.Sees(table)) {
			ReportMissing(session, context, type, name, OnEntryNotFound::THROW_EXCEPTION);
		}
		session.Require(Catalog::GetEntry<TableCatalogEntry>(context, table[0], table[1], table[2]), use);
	} else {
		session.Require(*entry, use);
	}
	return entry;
}

void InstallMissingTables(DatabaseInstance &instance) {
	instance.config.replacement_scans.emplace_back(MissingTable);
}

void RethrowCleaned(Session &session, ClientContext &context, const ErrorData &error) {
	// Where in the statement a refusal arose depends on whether the object exists.
	if (error.Type() == ExceptionType::PERMISSION) {
		throw PermissionException(error.RawMessage());
	}
	auto details = error.ExtraInfo();
	if (error.Type() != ExceptionType::CATALOG) {
		error.Throw();
	}
	auto told = [&](const string &key) { return details.count(key) ? details[key] : string(); };
	auto suggested = told("candidates");
	auto message = error.RawMessage().substr(0, error.RawMessage().rfind("\nDid you mean"));
	for (auto type : {CatalogType::SCALAR_FUNCTION_ENTRY, CatalogType::TABLE_FUNCTION_ENTRY, CatalogType::TYPE_ENTRY,
	                  CatalogType::SEQUENCE_ENTRY}) {
		if (told("error_subtype") == "MISSING_ENTRY" && told("type") == CatalogTypeToString(type)) {
			suggested = RefuseOrSuggest(session, context, type, told("name"));
			details.erase("candidates");
			throw CatalogException(details,
			                       message + (suggested.empty() ? "" : "\nDid you mean \"" + suggested + "\"?"));
		}
	}
	if (suggested.empty() || suggested == session.suggestion || IsBuiltIn(context, suggested)) {
		error.Throw();
	}
	details.erase("candidates");
	throw CatalogException(details, message);
}

} // namespace qod
