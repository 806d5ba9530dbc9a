// The part of gate 2 that the lookup callback misses: the targets of writes and DDL, settings, and the expressions
// that DuckDB binds on binders of its own.
#include "duckdb/catalog/catalog_entry/scalar_macro_catalog_entry.hpp"
#include "duckdb/catalog/catalog_entry/schema_catalog_entry.hpp"
#include "duckdb/catalog/catalog_entry/table_catalog_entry.hpp"
#include "duckdb/catalog/dependency_manager.hpp"
#include "duckdb/common/type_visitor.hpp"
#include "duckdb/function/scalar_macro_function.hpp"
#include "duckdb/main/database_manager.hpp"
#include "duckdb/parser/constraints/list.hpp"
#include "duckdb/parser/expression/cast_expression.hpp"
#include "duckdb/parser/expression/columnref_expression.hpp"
#include "duckdb/parser/expression/function_expression.hpp"
#include "duckdb/parser/parsed_data/alter_table_info.hpp"
#include "duckdb/parser/parsed_data/create_function_info.hpp"
#include "duckdb/parser/parsed_data/create_index_info.hpp"
#include "duckdb/parser/parsed_data/create_sequence_info.hpp"
#include "duckdb/parser/parsed_data/create_table_info.hpp"
#include "duckdb/parser/parsed_data/create_type_info.hpp"
#include "duckdb/parser/parsed_data/create_view_info.hpp"
#include "duckdb/parser/parsed_expression_iterator.hpp"
#include "duckdb/parser/statement/list.hpp"
#include "duckdb/parser/statement/merge_into_statement.hpp"
#include "duckdb/parser/tableref/basetableref.hpp"
#include "duckdb/planner/binder.hpp"
#include "duckdb/planner/expression_binder/constant_binder.hpp"
#include "references.hpp"

namespace qod {

namespace {

class Targets {
public:
	Targets(Session &session, Binder &binder) : session(session), binder(binder), context(binder.context) {
	}

	void Visit(SQLStatement &statement) {
		switch (statement.type) {
		case StatementType::INSERT_STATEMENT: {
			auto &insert = statement.Cast<InsertStatement>();
			Words table {insert.catalog, insert.schema, insert.table};
			return Returning(*Resolve(session, context, CatalogType::TABLE_ENTRY, table, QOD_WRITE),
			                 insert.returning_list);
		}
		case StatementType::UPDATE_STATEMENT: {
			auto &update = statement.Cast<UpdateStatement>();
			session.updates = true;
			return Returning(*update.table, update.returning_list);
		}
		case StatementType::DELETE_STATEMENT: {
			auto &deletion = statement.Cast<DeleteStatement>();
			return Returning(*deletion.table, deletion.returning_list);
		}
		case StatementType::MERGE_INTO_STATEMENT: {
			auto &merge = statement.Cast<MergeIntoStatement>();
			session.updates = true;
			OmitDefaults(merge);
			return Returning(*merge.target, merge.returning_list);
		}
		case StatementType::COPY_STATEMENT: {
			auto &copy = *statement.Cast<CopyStatement>().info;
			if (copy.is_from) {
				Resolve(session, context, CatalogType::TABLE_ENTRY, {copy.catalog, copy.schema, copy.table}, QOD_WRITE);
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

private:
	optional_ptr<CatalogEntry> Written(const BaseTableRef &target) {
		return Resolve(session, context, CatalogType::TABLE_ENTRY,
		               {target.catalog_name, target.schema_name, target.table_name}, QOD_WRITE);
	}

	void Returning(const TableRef &target, const vector<unique_ptr<ParsedExpression>> &returned) {
		if (!returned.empty() && target.type == TableReferenceType::BASE_TABLE) {
			Returning(*Written(target.Cast<BaseTableRef>()), returned);
		}
	}

	// DuckDB binds the list unwatched, and the generated columns in it too.
	void Returning(CatalogEntry &table, const vector<unique_ptr<ParsedExpression>> &returned) {
		ReferenceList generated;
		if (!returned.empty() && table.type == CatalogType::TABLE_ENTRY && !table.temporary) {
			generated.Add(table);
		}
		for (auto &[name, type] : generated.all) {
			if (!FindBuiltIn(context, type, name[2])) {
				session.RequireForStoredSQL(QOD_OBJECT, QOD_MACRO, {NameOf(table)[0], NameOf(table)[1], name[2]});
			}
		}
		LookUpIn(returned);
	}

	// DuckDB would paste a default in place of the word DEFAULT, where a word in it such as `user` can find a column of
	// the source. A column that is left out gets its default with nothing in scope.
	void OmitDefaults(MergeIntoStatement &merge) {
		auto is_default = [](auto &value) { return value->GetExpressionType() == ExpressionType::VALUE_DEFAULT; };
		for (auto &condition : merge.actions) {
			for (auto &action : condition.second) {
				auto &names = action->insert_columns;
				auto &values = action->expressions;
				if (std::none_of(values.begin(), values.end(), is_default) ||
				    merge.target->type != TableReferenceType::BASE_TABLE) {
					continue;
				}
				auto table = Written(merge.target->Cast<BaseTableRef>());
				if (table->type != CatalogType::TABLE_ENTRY) {
					return;
				}
				auto &columns = table->Cast<TableCatalogEntry>().GetColumns();
				if (names.empty()) {
					for (auto &column : columns.Physical()) {
						names.push_back(column.Name());
					}
				}
				// A list that is wrong is left for DuckDB to refuse.
				auto is_right = case_insensitive_set_t(names.begin(), names.end()).size() == names.size() &&
				                names.size() == values.size();
				for (auto i = is_right ? values.size() : 0; i-- > 0;) {
					if (is_default(values[i]) && columns.ColumnExists(names[i])) {
						names.erase_at(i);
						values.erase_at(i);
					}
				}
				action->default_values = values.empty();
			}
		}
	}

	void Set(SetStatement &set) {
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

	void Create(CreateInfo &info) {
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
			return;
		case CatalogType::SEQUENCE_ENTRY:
			return NewEntry(info, QOD_SEQUENCE, info.Cast<CreateSequenceInfo>().name);
		case CatalogType::MACRO_ENTRY:
		case CatalogType::TABLE_MACRO_ENTRY:
			return NewEntry(info, QOD_MACRO, info.Cast<CreateFunctionInfo>().name);
		case CatalogType::INDEX_ENTRY:
			return Index(info.Cast<CreateIndexInfo>());
		default:
			return Unusual("CREATE " + StringUtil::Upper(CatalogTypeToString(info.type)));
		}
	}

	void Index(CreateIndexInfo &index) {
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

	static bool Replaces(CreateInfo &info) {
		return info.on_conflict != OnCreateConflict::ERROR_ON_CONFLICT &&
		       info.on_conflict != OnCreateConflict::IGNORE_ON_CONFLICT;
	}

	void NewEntry(CreateInfo &info, qod_kind kind, const string &name) {
		binder.SearchSchema(info);
		NewName(kind, info.type, {info.catalog, info.schema, name});
		if (Replaces(info)) {
			auto existing =
			    Catalog::GetEntry(context, info.catalog, info.schema, {info.type, name}, OnEntryNotFound::RETURN_NULL);
			if (existing && !existing->internal) {
				session.Require(*existing, QOD_ALTER);
			}
		}
	}

	void NewName(qod_kind kind, CatalogType type, const Words &name) {
		session.Require(kind, QOD_CREATE, name);
		DefinesIn(name[0]);
		if (IsBuiltInName(context, type, name[2]) || (kind == QOD_MACRO && IsWindowFunction(name[2]))) {
			session.Ask(QOD_SHADOW, kind, QOD_CREATE, name);
		}
	}

	// The entry that a DROP or an ALTER acts on. With IF EXISTS, DuckDB looks for a missing one again as it runs, when
	// nothing is hidden from it, so the statement is held to the one place that a grant is known to cover.
	optional_ptr<CatalogEntry> Target(CatalogType type, string &catalog, string &schema, const string &name,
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

	// Whoever writes to the table, and upkeep, would run a sort key's code without having named it.
	void SortKey(const ParsedExpression &key) {
		auto is_stored =
		    key.GetExpressionClass() == ExpressionClass::FUNCTION &&
		    !FindBuiltIn(context, CatalogType::SCALAR_FUNCTION_ENTRY, key.Cast<FunctionExpression>().function_name);
		if (is_stored || key.GetExpressionClass() == ExpressionClass::SUBQUERY ||
		    key.GetExpressionClass() == ExpressionClass::WINDOW) {
			Unusual("SORTED BY with a macro, a window or a subquery");
		}
		ParsedExpressionIterator::EnumerateChildren(key, [&](const ParsedExpression &child) { SortKey(child); });
	}

	// DuckDB binds the query unwatched. This bind finds the same names, as the guard of query() watches that one too.
	void View(CreateViewInfo &view) {
		NewEntry(view, QOD_VIEW, view.view_name);
		auto watched = Binder::CreateBinder(context, &binder, BinderType::VIEW_BINDER);
		// As in DuckDB, this path has `main` come before the session's for a function.
		watched->EntryRetriever().SetSearchPath({{view.catalog, view.schema}, {view.catalog, INVALID_SCHEMA, true}});
		session.stored_code.calling_views.insert({view.catalog, view.schema});
		watched->SetCanContainNulls(true);
		watched->Bind(*view.query->Copy());
	}

	void Schema(string &catalog, const string &schema, qod_use use) {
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
			}
		}
	}

	void Drop(DropInfo &info) {
		// Dropping a foreign key's table changes the one that it refers to.
		session.writes = true;
		switch (info.type) {
		case CatalogType::PREPARED_STATEMENT:
			return;
		case CatalogType::SCHEMA_ENTRY:
			Schema(info.catalog, info.name, QOD_ALTER);
			return Dependents(Catalog::GetSchema(context, info.catalog, info.name, OnEntryNotFound::RETURN_NULL).get());
		case CatalogType::SECRET_ENTRY:
			return Unusual("DROP SECRET");
		default:
			return Dependents(Target(info.type, info.catalog, info.schema, info.name, info.if_not_found).get());
		}
	}

	// With CASCADE these go too, and without it the error names them. Only DuckDB's own catalog tells of them.
	void Dependents(CatalogEntry *dropped) {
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

	void Alter(AlterInfo &info) {
		if (info.type == AlterType::ALTER_DATABASE || info.type == AlterType::CHANGE_OWNERSHIP) {
			return Unusual(info.type == AlterType::ALTER_DATABASE ? "ALTER DATABASE" : "ALTER SEQUENCE");
		}
		auto type = info.type == AlterType::SET_COLUMN_COMMENT ? CatalogType::TABLE_ENTRY : info.GetCatalogType();
		auto entry = Target(type, info.catalog, info.schema, info.name, info.if_not_found);
		if (entry) {
			auto drops = info.type == AlterType::ALTER_TABLE &&
			             info.Cast<AlterTableInfo>().alter_table_type == AlterTableType::REMOVE_COLUMN;
			RequireBuiltInGeneratedColumns(*entry, drops ? info.Cast<RemoveColumnInfo>().removed_column : "");
		}
		// DuckDB would go by the columns that the view had for whoever bound it last.
		if (entry && entry->type == CatalogType::VIEW_ENTRY && !entry->temporary &&
		    info.type == AlterType::SET_COLUMN_COMMENT) {
			Unusual("COMMENT on a view's column");
		} else if (entry && info.type == AlterType::ALTER_VIEW) {
			Rename(*entry, info.Cast<RenameViewInfo>().new_view_name);
		} else if (entry && info.type == AlterType::ALTER_TABLE) {
			AlterTable(*entry, info.Cast<AlterTableInfo>());
		}
	}

	void AlterTable(CatalogEntry &table, AlterTableInfo &info) {
		NoteRemoteDefinition(context, table.ParentSchema(), table.name);
		if (table.type == CatalogType::TABLE_ENTRY) {
			RequireBoundIndexes(session, table.Cast<TableCatalogEntry>());
		}
		// A change of type runs its expression at once, and keeps nothing of it.
		defines_stored_table = !table.temporary && info.alter_table_type != AlterTableType::ALTER_COLUMN_TYPE;
		if (info.alter_table_type == AlterTableType::RENAME_TABLE ||
		    info.alter_table_type == AlterTableType::RENAME_COLUMN) {
			NoteRemoteRename(context, table.ParentCatalog());
		}
		switch (info.alter_table_type) {
		case AlterTableType::RENAME_TABLE:
			return Rename(table, info.Cast<RenameTableInfo>().new_table_name);
		case AlterTableType::RENAME_COLUMN:
			AskOfColumn(QOD_ADD_COLUMN, table, info.Cast<RenameColumnInfo>().new_name);
			return AskOfColumn(QOD_RENAME_COLUMN, table, info.Cast<RenameColumnInfo>().old_name);
		case AlterTableType::RENAME_FIELD:
		case AlterTableType::REMOVE_FIELD:
			return AskOfColumn(QOD_CHANGE_FIELDS, table, info.GetColumnName());
		case AlterTableType::REMOVE_COLUMN:
			return AskOfColumn(QOD_DROP_COLUMN, table, info.Cast<RemoveColumnInfo>().removed_column);
		case AlterTableType::ADD_COLUMN:
			AskOfColumn(QOD_ADD_COLUMN, table, info.Cast<AddColumnInfo>().new_column.Name());
			return NewColumn(NameOf(table), info.Cast<AddColumnInfo>().new_column);
		case AlterTableType::ADD_FIELD:
			AskOfColumn(QOD_ADD_COLUMN, table, info.Cast<AddFieldInfo>().column_path[0]);
			return NewColumn(NameOf(table), info.Cast<AddFieldInfo>().new_field);
		case AlterTableType::SET_DEFAULT:
			AskOfColumn(QOD_CHANGE_STORAGE, table, info.Cast<SetDefaultInfo>().column_name);
			return NewDefault(NameOf(table), info.Cast<SetDefaultInfo>().expression.get());
		case AlterTableType::SET_PARTITIONED_BY:
			for (auto &key : info.Cast<SetPartitionedByInfo>().partition_keys) {
				StoreBy(table, *key);
			}
			return LookUpIn(info.Cast<SetPartitionedByInfo>().partition_keys);
		case AlterTableType::SET_SORTED_BY:
			for (auto &order : info.Cast<SetSortedByInfo>().orders) {
				LookUpIn(order.expression);
				SortKey(*order.expression);
				StoreBy(table, *order.expression);
			}
			return;
		// These three read the rows, and their errors tell of them.
		case AlterTableType::ALTER_COLUMN_TYPE:
			ChangeType(table, info.Cast<ChangeColumnTypeInfo>());
			return session.Require(table, QOD_READ);
		case AlterTableType::ADD_CONSTRAINT:
			LookUpIn(*info.Cast<AddConstraintInfo>().constraint, NameOf(table));
			return session.Require(table, QOD_READ);
		case AlterTableType::SET_NOT_NULL:
			return session.Require(table, QOD_READ);
		case AlterTableType::DROP_NOT_NULL:
			return;
		default:
			return Unusual("ALTER TABLE options");
		}
	}

	void NewColumn(const Words &table, const ColumnDefinition &column) {
		if (!column.Generated()) {
			return NewDefault(table, HasDefault(column) ? &column.DefaultValue() : nullptr);
		}
		Scoped<StoredCode> named(session.stored_code, {});
		LookUpIn(column.GeneratedExpression());
		if (defines_stored_table && !session.stored_code.all.empty()) {
			session.Ask(QOD_CODE_IN_GENERATED_COLUMN, {column.Name()});
		}
	}

	// Any change of a native table binds them again as it runs: unwatched, and finding what is hidden from the user.
	void RequireBuiltInGeneratedColumns(CatalogEntry &entry, const string &dropped = "") {
		if (entry.type != CatalogType::TABLE_ENTRY || entry.temporary) {
			return;
		}
		auto &table = entry.Cast<TableCatalogEntry>();
		Scoped<qod_asker> stored_sql(session.asker, QOD_FOR_STORED_SQL);
		Scoped<StoredCode> named(session.stored_code, {});
		for (auto &column : table.GetColumns().Logical()) {
			if (column.Generated() && !StringUtil::CIEquals(column.Name(), dropped)) {
				BindOnColumns(binder, table, column.GeneratedExpression());
			}
			if (!session.stored_code.all.empty()) {
				session.Ask(QOD_CODE_IN_GENERATED_COLUMN, {column.Name()});
			}
		}
	}

	// DuckDB binds it unwatched, and for an ALTER only as that runs, when it also finds what is hidden from the user.
	void NewDefault(const Words &table, const ParsedExpression *value) {
		if (!value) {
			return;
		}
		LookUpIn(*value);
		if (defines_stored_table && !value->HasParameter()) {
			session.stored_code.calling_views.insert({table[0], table[1]});
			BindDefault(binder, table, *value);
		}
	}

	// Any part of a dotted name may be the column's, and a key that takes columns in another way may take any.
	void StoreBy(CatalogEntry &table, const ParsedExpression &key) {
		if (key.GetExpressionClass() == ExpressionClass::COLUMN_REF) {
			for (auto &part : key.Cast<ColumnRefExpression>().column_names) {
				AskOfColumn(QOD_CHANGE_STORAGE, table, part);
			}
		} else if (key.GetExpressionClass() == ExpressionClass::STAR ||
		           key.GetExpressionClass() == ExpressionClass::POSITIONAL_REFERENCE ||
		           (key.GetExpressionClass() == ExpressionClass::FUNCTION &&
		            !key.Cast<FunctionExpression>().schema.empty())) {
			AskOfColumn(QOD_CHANGE_STORAGE, table, "");
		}
		ParsedExpressionIterator::EnumerateChildren(key, [&](const ParsedExpression &child) { StoreBy(table, child); });
	}

	// The new type may lack a field, or round and print values in another way.
	void ChangeType(CatalogEntry &entry, ChangeColumnTypeInfo &change) {
		LookUpIn(change.expression);
		auto table = entry.type == CatalogType::TABLE_ENTRY ? &entry.Cast<TableCatalogEntry>() : nullptr;
		if (table && table->IsDuckTable() && change.expression && !change.expression->HasParameter()) {
			BindOnColumns(binder, *table, *change.expression);
		}
		if (!table || !table->ColumnExists(change.column_name)) {
			return;
		}
		auto &from = table->GetColumn(change.column_name).Type();
		if (TypeVisitor::Contains(from, LogicalTypeId::STRUCT)) {
			AskOfColumn(QOD_CHANGE_FIELDS, entry, change.column_name);
		} else if (!from.IsIntegral() || !LookUpIn(change.target_type).IsIntegral()) {
			AskOfColumn(QOD_CHANGE_TYPE, entry, change.column_name);
		}
	}

	void Rename(CatalogEntry &entry, const string &to) {
		auto kind = entry.type == CatalogType::VIEW_ENTRY ? QOD_VIEW : QOD_TABLE;
		session.Ask(QOD_RENAME, kind, QOD_ALTER, With(NameOf(entry), to));
		auto name = NameOf(entry);
		name[2] = to;
		NewName(kind, CatalogType::TABLE_ENTRY, name);
		if (kind == QOD_TABLE) {
			auto &table = entry.Cast<TableCatalogEntry>();
			session.Ask(QOD_RENAME_TABLE, {Identify(session, table, QOD_ALTER), to});
			RequireNewName(session, name, table);
		}
	}

	void AskOfColumn(qod_topic topic, CatalogEntry &table, const string &column) {
		if (table.type == CatalogType::TABLE_ENTRY) {
			session.Ask(topic, {Identify(session, table.Cast<TableCatalogEntry>(), QOD_ALTER), column});
		}
	}

	// A form of statement that is in no allowlist.
	void Unusual(const string &form) {
		session.Require(QOD_STATEMENT, form);
	}

	// A source runs the SQL in a definition with its own login, DuckDB sends it names and types unquoted, and it keeps
	// one description of each Postgres table for all connections, which DDL changes before it has committed.
	void DefinesIn(const string &catalog) {
		if (auto found = Catalog::GetCatalogEntry(context, catalog); found && IsRemote(*found)) {
			Unusual("CREATE, ALTER, DROP or COMMENT in a Postgres or SQLite source");
		}
	}

	// Reports the macros and types that an expression names. Gate 1 covers the built-in functions.
	void LookUpIn(const ParsedExpression &expression) {
		auto has_name = expression.GetExpressionClass() == ExpressionClass::FUNCTION ||
		                (expression.GetExpressionClass() == ExpressionClass::CAST &&
		                 expression.Cast<CastExpression>().cast_type.id() == LogicalTypeId::UNBOUND);
		session.stores_expression |= has_name && defines_stored_table && session.restricted;
		if (expression.GetExpressionClass() == ExpressionClass::FUNCTION) {
			auto &call = expression.Cast<FunctionExpression>();
			if (session.stores_expression) {
				RefuseComputedName(session, call);
			}
			auto catalog = call.catalog, schema = call.schema;
			Binder::BindSchemaOrCatalog(context, catalog, schema);
			EntryLookupInfo function(CatalogType::SCALAR_FUNCTION_ENTRY, call.function_name, call);
			auto entry = binder.GetCatalogEntry(catalog, schema, function, OnEntryNotFound::RETURN_NULL);
			if (!entry) { // column.function()
				entry = binder.GetCatalogEntry("", "", function, OnEntryNotFound::RETURN_NULL);
			}
			if (entry && entry->type == CatalogType::SCALAR_FUNCTION_ENTRY && session.stores_expression) {
				session.RequireForStoredSQL(QOD_ENGINE, QOD_SCALAR, {entry->name});
			}
			if (entry && entry->type == CatalogType::MACRO_ENTRY && expanded.insert(entry.get()).second) {
				for (auto &macro : entry->Cast<ScalarMacroCatalogEntry>().macros) {
					LookUpIn(macro->Cast<ScalarMacroFunction>().expression);
				}
			}
		} else if (expression.GetExpressionClass() == ExpressionClass::CAST) {
			LookUpIn(expression.Cast<CastExpression>().cast_type);
		}
		ParsedExpressionIterator::EnumerateChildren(expression,
		                                            [&](const ParsedExpression &child) { LookUpIn(child); });
	}

	void LookUpIn(const unique_ptr<ParsedExpression> &expression) {
		if (expression) {
			LookUpIn(*expression);
		}
	}

	void LookUpIn(const vector<unique_ptr<ParsedExpression>> &expressions) {
		for (auto &expression : expressions) {
			LookUpIn(expression);
		}
	}

	LogicalType LookUpIn(LogicalType type) {
		try {
			binder.BindLogicalType(type);
		} catch (const CatalogException &) { // DuckDB also looks beside the table, and watches that lookup
		}
		return type;
	}

	void LookUpIn(Constraint &constraint, const Words &table) {
		if (constraint.type == ConstraintType::CHECK) {
			LookUpIn(constraint.Cast<CheckConstraint>().expression);
		} else if (constraint.type == ConstraintType::FOREIGN_KEY) {
			// A key probes the rows of the table that it refers to, and holds them in place.
			auto &key = constraint.Cast<ForeignKeyConstraint>().info;
			if (key.schema.empty() && StringUtil::CIEquals(key.table, table[2])) {
				return;
			}
			Words parent {"", key.schema, key.table};
			Resolve(session, context, CatalogType::TABLE_ENTRY, parent, QOD_READ);
			RequireBuiltInGeneratedColumns(*Resolve(session, context, CatalogType::TABLE_ENTRY, parent, QOD_ALTER));
		}
	}

	Session &session;
	Binder &binder;
	ClientContext &context;
	unordered_set<const CatalogEntry *> expanded;
	bool defines_stored_table = false;
};

} // namespace

void BindDefault(Binder &parent, const Words &table, const ParsedExpression &value) {
	auto binder = Binder::CreateBinder(parent.context, &parent, BinderType::VIEW_BINDER);
	binder->EntryRetriever().SetSearchPath({{table[0], table[1]}, {table[0], DEFAULT_SCHEMA}});
	auto copy = value.Copy();
	ConstantBinder(*binder, parent.context, "DEFAULT value").Bind(copy);
}

void BindOnColumns(Binder &parent, TableCatalogEntry &table, const ParsedExpression &expression) {
	auto binder = Binder::CreateBinder(parent.context, &parent, BinderType::VIEW_BINDER);
	binder->bind_context.AddGenericBinding(binder->GenerateTableIndex(), table.name,
	                                       table.GetColumns().GetColumnNames(), TypesOf(table));
	auto copy = expression.Copy();
	ExpressionBinder(*binder, parent.context).Bind(copy);
}

vector<LogicalType> TypesOf(const TableCatalogEntry &table) {
	vector<LogicalType> types;
	for (auto &column : table.GetColumns().Logical()) {
		types.push_back(column.Type());
	}
	return types;
}

void RequireTargets(Session &session, Binder &binder, SQLStatement &statement) {
	Targets(session, binder).Visit(statement);
}

} // namespace qod
