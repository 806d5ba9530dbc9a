// Reports what a write, a CREATE, a DROP or a SET acts on.
#include "targets.hpp"
#include "duckdb/catalog/catalog_entry/schema_catalog_entry.hpp"
#include "duckdb/catalog/dependency_manager.hpp"
#include "duckdb/main/client_data.hpp"
#include "duckdb/main/database_manager.hpp"
#include "duckdb/parser/parsed_data/create_function_info.hpp"
#include "duckdb/parser/parsed_data/create_sequence_info.hpp"
#include "duckdb/parser/parsed_data/create_table_info.hpp"
#include "duckdb/parser/parsed_data/create_type_info.hpp"

namespace qod {

void Targets::Visit(SQLStatement &statement) {
	switch (statement.type) {
	case StatementType::INSERT_STATEMENT: {
		auto &insert = statement.Cast<InsertStatement>();
		Words table {insert.catalog, insert.schema, insert.table};
		return BeforeWrite(Resolve(session, context, CatalogType::TABLE_ENTRY, table, QOD_WRITE),
		                   insert.returning_list);
	}
	case StatementType::UPDATE_STATEMENT: {
		auto &update = statement.Cast<UpdateStatement>();
		session.updates = true;
		auto table = Written(*update.table);
		// ADD COLUMN fills in its default with such an UPDATE, whose path starts at the table's schema.
		if (table && update.prioritize_table_when_binding && !table->temporary) {
			auto &value = *update.set_info->expressions[0];
			LookUpIn(value);
			ReferenceList references;
			references.Add(value);
			RefuseMacros(*table, references);
			BindsFrom(NameOf(*table));
		}
		return BeforeWrite(table, update.returning_list);
	}
	case StatementType::DELETE_STATEMENT: {
		auto &deletion = statement.Cast<DeleteStatement>();
		return BeforeWrite(Written(*deletion.table), deletion.returning_list, true);
	}
	case StatementType::MERGE_INTO_STATEMENT: {
		auto &merge = statement.Cast<MergeIntoStatement>();
		session.updates = true;
		OmitDefaults(merge);
		return BeforeWrite(Written(*merge.target), merge.returning_list);
	}
	case StatementType::COPY_STATEMENT: {
		auto &copy = *statement.Cast<CopyStatement>().info;
		if (copy.is_from) {
			Words table {copy.catalog, copy.schema, copy.table};
			BeforeWrite(Resolve(session, context, CatalogType::TABLE_ENTRY, table, QOD_WRITE), {});
		} else if (!copy.file_path.empty()) { // binding looks at the file
			session.RequireFile(context, copy.file_path, QOD_WRITE);
		}
		return;
	}
	case StatementType::CREATE_STATEMENT:
		return Create(*statement.Cast<CreateStatement>().info);
	case StatementType::DROP_STATEMENT:
		return Drop(*statement.Cast<DropStatement>().info);
	case StatementType::ALTER_STATEMENT:
		return Alter(*statement.Cast<AlterStatement>().info);
	case StatementType::SET_STATEMENT:
		return Set(statement.Cast<SetStatement>());
	case StatementType::EXECUTE_STATEMENT:
		session.draws_unwatched = true;
		for (auto &value : statement.Cast<ExecuteStatement>().named_values) {
			LookUpIn(*value.second);
		}
		return;
	case StatementType::PREPARE_STATEMENT:
		session.Ask(QOD_PIN);
		return;
	default:
		return;
	}
}

// The plan tells that it is written. A superuser gets none for a missing table, and then DuckDB's own error.
optional_ptr<CatalogEntry> Targets::Written(const TableRef &target) {
	if (target.type != TableReferenceType::BASE_TABLE) {
		return nullptr;
	}
	auto &table = target.Cast<BaseTableRef>();
	return Resolve(session, context, CatalogType::TABLE_ENTRY,
	               {table.catalog_name, table.schema_name, table.table_name}, QOD_DESCRIBE);
}

void Targets::Set(SetStatement &set) {
	if (set.scope == SetScope::VARIABLE) {
		session.Ask(QOD_PIN);
		return;
	}
	auto use = set.scope == SetScope::GLOBAL ? QOD_ALTER : QOD_WRITE;
	session.sets_search_path = session.Ask(QOD_SETTING, QOD_NO_KIND, use, {set.name}).Has(QOD_RESTRICTED);
	// Left to itself, DuckDB sets some settings for every connection.
	if (set.scope == SetScope::AUTOMATIC && (session.restricted || !session.standalone)) {
		set.scope = SetScope::SESSION;
	}
}

void Targets::Create(CreateInfo &info) {
	switch (info.type) {
	case CatalogType::SCHEMA_ENTRY:
		return Schema(info.catalog, info.schema, Replaces(info) ? QOD_ALTER : QOD_CREATE);
	case CatalogType::TABLE_ENTRY: {
		auto &table = info.Cast<CreateTableInfo>();
		NewEntry(info, QOD_TABLE, table.table);
		defines_stored_table = !info.temporary;
		for (auto &column : table.columns.Logical()) {
			NewColumn({info.catalog, info.schema}, column);
		}
		for (auto &constraint : table.constraints) {
			LookUpIn(*constraint, {info.catalog, info.schema, table.table});
		}
		LookUpIn(table.partition_keys);
		for (auto &key : table.sort_keys) {
			LookUpIn(key);
			SortKey(*key);
		}
		return;
	}
	case CatalogType::VIEW_ENTRY:
		return View(info.Cast<CreateViewInfo>());
	case CatalogType::TYPE_ENTRY:
		NewEntry(info, QOD_TYPE, info.Cast<CreateTypeInfo>().name);
		LookUpIn(info.Cast<CreateTypeInfo>().type);
		for (auto &tag : info.tags) { // from RefuseLostCTEs
			session.stored_code.pivot_names.insert(tag);
		}
		return;
	case CatalogType::SEQUENCE_ENTRY:
		return NewEntry(info, QOD_SEQUENCE, info.Cast<CreateSequenceInfo>().name);
	case CatalogType::MACRO_ENTRY:
	case CatalogType::TABLE_MACRO_ENTRY:
		RefuseMisreadBody(session, info.Cast<CreateMacroInfo>());
		return NewEntry(info, QOD_MACRO, info.Cast<CreateFunctionInfo>().name);
	case CatalogType::INDEX_ENTRY:
		return Index(info.Cast<CreateIndexInfo>());
	default:
		return Unusual("CREATE " + StringUtil::Upper(CatalogTypeToString(info.type)));
	}
}

void Targets::Index(CreateIndexInfo &index) {
	auto table =
	    Resolve(session, context, CatalogType::TABLE_ENTRY, {index.catalog, index.schema, index.table}, QOD_ALTER);
	if (table) {
		DefinesIn(NameOf(*table)[0]);
		defines_stored_table = !table->temporary;
	}
	session.stores_expression |= defines_stored_table && session.restricted;
	Scoped<StoredCode> named(session.stored_code, {});
	LookUpIn(index.expressions);
	if (defines_stored_table && !session.stored_code.all.empty()) {
		session.Ask(QOD_CODE_IN_INDEX, NameOf(*table));
	}
}

bool Targets::Replaces(CreateInfo &info) {
	return info.on_conflict != OnCreateConflict::ERROR_ON_CONFLICT &&
	       info.on_conflict != OnCreateConflict::IGNORE_ON_CONFLICT;
}

void Targets::NewEntry(CreateInfo &info, qod_kind kind, const string &name) {
	binder.SearchSchema(info);
	NewName(kind, info.type, {info.catalog, info.schema, name});
	// DuckLake has functions of its own in each schema.
	if (info.type == CatalogType::TABLE_MACRO_ENTRY && !info.temporary) {
		auto &schema = Catalog::GetSchema(context, info.catalog, info.schema);
		auto called = schema.GetEntry(schema.GetCatalogTransaction(context), CatalogType::TABLE_FUNCTION_ENTRY, name);
		if (called && called->internal) {
			session.Ask(QOD_SHADOW, kind, QOD_CREATE, {info.catalog, info.schema, name});
		}
	}
	if (Replaces(info)) {
		auto existing =
		    Catalog::GetEntry(context, info.catalog, info.schema, {info.type, name}, OnEntryNotFound::RETURN_NULL);
		if (existing && !existing->internal) {
			session.Require(*existing, QOD_ALTER);
		}
	}
}

void Targets::NewName(qod_kind kind, CatalogType type, const Words &name) {
	session.Require(kind, QOD_CREATE, name);
	DefinesIn(name[0]);
	if (kind == QOD_VIEW) {
		RequireStagingName(session, name);
	}
	if (IsBuiltInName(context, type, name[2]) || (type == CatalogType::MACRO_ENTRY && IsWindowFunction(name[2]))) {
		session.Ask(QOD_SHADOW, kind, QOD_CREATE, name);
	}
}

// The entry that a DROP or an ALTER acts on. With IF EXISTS, DuckDB looks for a missing one again as it runs, when
// nothing is hidden from it, so the statement is held to the one place that a grant is known to cover.
optional_ptr<CatalogEntry> Targets::Target(CatalogType type, string &catalog, string &schema, const string &name,
                                           OnEntryNotFound if_missing) {
	auto entry = Resolve(session, context, type, {catalog, schema, name}, QOD_ALTER, if_missing);
	if (!entry && session.restricted) {
		Binder::BindSchemaOrCatalog(context, catalog, schema);
		auto place = Complete(context, {catalog, schema, name});
		catalog = place[0];
		schema = place[1];
	}
	DefinesIn(entry ? NameOf(*entry)[0] : catalog);
	if (entry) {
		NoteHolder(session, *entry);
	}
	return entry;
}

// DuckDB binds the query unwatched. This bind finds the same names, as the guard of query() watches that one too.
void Targets::View(CreateViewInfo &view) {
	NewEntry(view, QOD_VIEW, view.view_name);
	auto watched = Binder::CreateBinder(context, &binder, BinderType::VIEW_BINDER);
	// As in DuckDB, this path has `main` come before the session's for a function.
	watched->EntryRetriever().SetSearchPath({{view.catalog, view.schema}, {view.catalog, INVALID_SCHEMA, true}});
	BindsFrom({view.catalog, view.schema});
	watched->SetCanContainNulls(true);
	watched->Bind(*view.query->Copy());
}

void Targets::Schema(string &catalog, const string &schema, qod_use use) {
	catalog = catalog.empty() ? DatabaseManager::GetDefaultDatabase(context) : catalog;
	session.Ask(QOD_OBJECT, QOD_SCHEMA, use, {catalog, schema, ""});
	DefinesIn(catalog);
	auto dropped =
	    use == QOD_ALTER ? Catalog::GetSchema(context, catalog, schema, OnEntryNotFound::RETURN_NULL) : nullptr;
	vector<reference<CatalogEntry>> contents;
	for (auto type : {CatalogType::TABLE_ENTRY, CatalogType::MACRO_ENTRY, CatalogType::TABLE_MACRO_ENTRY}) {
		if (dropped) {
			dropped->Scan(context, type, [&](CatalogEntry &entry) { contents.push_back(entry); });
		}
	}
	for (auto &entry : contents) {
		if (!entry.get().internal) {
			session.Require(entry, QOD_ALTER);
			NoteHolder(session, entry);
			RequireDrop(session, entry);
		}
	}
}

void Targets::Drop(DropInfo &info) {
	// Dropping a foreign key's table changes the one that it refers to.
	session.writes = true;
	switch (info.type) {
	case CatalogType::PREPARED_STATEMENT:
		return;
	case CatalogType::SCHEMA_ENTRY:
		Schema(info.catalog, info.name, QOD_ALTER);
		session.path_before_drop =
		    make_uniq<CatalogSearchPath>(context, ClientData::Get(context).catalog_search_path->GetSetPaths());
		return Dependents(Catalog::GetSchema(context, info.catalog, info.name, OnEntryNotFound::RETURN_NULL).get());
	case CatalogType::SECRET_ENTRY:
		return Unusual("DROP SECRET");
	default:
		if (auto entry = Target(info.type, info.catalog, info.schema, info.name, info.if_not_found)) {
			RequireDrop(session, *entry);
			Dependents(entry.get());
		}
	}
}

// With CASCADE these go too, and without it the error names them. Only DuckDB's own catalog tells of them.
void Targets::Dependents(CatalogEntry *dropped) {
	auto manager = dropped ? dropped->ParentCatalog().GetDependencyManager() : nullptr;
	if (!manager || dropped->temporary) {
		return;
	}
	Scoped<bool> unrestricted(session.finds_everything, true);
	auto is_schema = dropped->type == CatalogType::SCHEMA_ENTRY;
	vector<reference<CatalogEntry>> dependents;
	manager->Scan(context, [&](CatalogEntry &object, CatalogEntry &dependent, const DependencyDependentFlags &) {
		auto goes = &object == dropped || (is_schema && NameOf(object)[1] == dropped->name);
		if (goes && dependent.type != CatalogType::INDEX_ENTRY && expanded.insert(&dependent).second) {
			dependents.push_back(dependent);
		}
	});
	for (auto &dependent : dependents) {
		if (!session.Sees(NameOf(dependent))) {
			Unusual("DROP of what a hidden object depends on");
		}
		session.Require(dependent, QOD_ALTER);
		Dependents(&dependent.get());
	}
}

// A form of statement that is in no allowlist.
void Targets::Unusual(const string &form) {
	session.Require(QOD_STATEMENT, form);
}

// A source runs the SQL in a definition with its own login, DuckDB sends it names and types unquoted, and it keeps
// one description of each Postgres table for all connections, which DDL changes before it has committed.
void Targets::DefinesIn(const string &catalog) {
	if (auto found = Catalog::GetCatalogEntry(context, catalog); found && IsRemote(*found)) {
		Unusual("CREATE, ALTER, DROP or COMMENT in a Postgres or SQLite source");
	}
}

void RequireTargets(Session &session, Binder &binder, SQLStatement &statement) {
	Targets(session, binder).Visit(statement);
}

} // namespace qod
