// Adapts CREATE and ALTER to what DuckLake stores correctly, and reports what Rust may refuse.
#include "../references.hpp"
#include "duckdb/catalog/catalog_entry/schema_catalog_entry.hpp"
#include "duckdb/common/type_visitor.hpp"
#include "duckdb/parser/expression/cast_expression.hpp"
#include "duckdb/parser/expression/columnref_expression.hpp"
#include "duckdb/parser/expression/constant_expression.hpp"
#include "duckdb/parser/parsed_data/alter_table_info.hpp"
#include "duckdb/parser/parsed_data/create_macro_info.hpp"
#include "duckdb/parser/parsed_data/create_view_info.hpp"
#include "duckdb/parser/parsed_data/drop_info.hpp"
#include "duckdb/planner/binder.hpp"
#include "duckdb/planner/expression/bound_cast_expression.hpp"
#include "duckdb/planner/expression/bound_columnref_expression.hpp"
#include "duckdb/planner/operator/logical_create.hpp"
#include "duckdb/planner/operator/logical_create_table.hpp"
#include "duckdb/planner/operator/logical_get.hpp"
#include "duckdb/planner/operator/logical_insert.hpp"
#include "duckdb/planner/operator/logical_merge_into.hpp"
#include "duckdb/planner/operator/logical_projection.hpp"
#include "duckdb/planner/operator/logical_simple.hpp"
#include "duckdb/planner/operator/logical_update.hpp"
#include "duckdb/transaction/meta_transaction.hpp"
#include "ducklake.hpp"

namespace qod {

namespace {

string KindOf(const LogicalType &type) {
	return LogicalTypeIdToString(type.id());
}

// DuckLake has no ENUM and no list of a fixed length, which data frames are full of. These hold the same values.
LogicalType StoredType(Session &session, const LogicalType &declared) {
	return TypeVisitor::VisitReplace(declared, [&](const LogicalType &type) -> LogicalType {
		session.Ask(QOD_COLUMN_TYPE, {KindOf(type)});
		switch (type.id()) {
		case LogicalTypeId::ENUM:
			return LogicalType::VARCHAR;
		case LogicalTypeId::ARRAY:
			return LogicalType::LIST(ArrayType::GetChildType(type));
		default:
			return type;
		}
	});
}

void CheckColumn(Session &session, ColumnDefinition &column) {
	column.SetType(StoredType(session, column.Type()));
	auto initial = column.HasDefaultValue() ? column.DefaultValue().ToString() : "";
	session.Ask(QOD_STORED_TEXT, {column.Name(), column.Type().ToString(), initial});
}

// DuckLake gives a new column only a literal default, and `false` or DATE '…' is a cast of one. DuckDB adds such a
// column in three steps, the last of which sets the default.
void FoldDefault(Binder &binder, unique_ptr<ParsedExpression> &expression) {
	if (!expression || expression->GetExpressionClass() != ExpressionClass::CAST) {
		return;
	}
	auto &cast = expression->Cast<CastExpression>();
	auto type = cast.cast_type;
	binder.BindLogicalType(type);
	if (!cast.try_cast && cast.child->GetExpressionClass() == ExpressionClass::CONSTANT) {
		auto value = cast.child->Cast<ConstantExpression>().value.CastAs(binder.context, type);
		expression = make_uniq<ConstantExpression>(std::move(value));
	}
}

void CreateTable(Session &session, Binder &binder, LogicalCreateTable &create) {
	auto &table = create.info->Base();
	session.Ask(QOD_STORED_TEXT, {table.table});
	auto declared = table.columns.GetColumnTypes();
	for (idx_t i = 0; i < table.columns.LogicalColumnCount(); i++) {
		CheckColumn(session, table.columns.GetColumnMutable(LogicalIndex(i)));
	}
	auto stored = table.columns.GetColumnTypes();
	if (create.children.empty() || stored == declared) {
		return;
	}
	auto bindings = create.children[0]->GetColumnBindings();
	vector<unique_ptr<Expression>> casts;
	for (idx_t i = 0; i < stored.size(); i++) {
		auto column = make_uniq<BoundColumnRefExpression>(declared[i], bindings[i]);
		casts.push_back(BoundCastExpression::AddCastToType(binder.context, std::move(column), stored[i]));
	}
	auto projection = make_uniq<LogicalProjection>(binder.GenerateTableIndex(), std::move(casts));
	projection->AddChild(std::move(create.children[0]));
	create.children[0] = std::move(projection);
}

void CheckDefaults(Session &session, CreateMacroInfo &info) {
	for (auto &overload : info.macros) {
		for (auto &parameter : overload->default_parameters) {
			session.Ask(QOD_MACRO_DEFAULT, {KindOf(parameter.second->Cast<ConstantExpression>().value.type())});
		}
	}
}

// DuckLake stores a view or a macro as DuckDB prints it, which leaves out a window call's catalog and its quotes.
void CheckWindowCalls(CreateInfo &info) {
	ReferenceList references;
	if (info.type == CatalogType::VIEW_ENTRY) {
		references.Add(*info.Cast<CreateViewInfo>().query->node);
	} else {
		references.Add(info.Cast<CreateMacroInfo>().macros);
	}
	auto needs_quotes = [](const string &part) {
		auto is_plain = [](char next) { return next < 0 || next == '_' || StringUtil::CharacterIsAlphaNumeric(next); };
		return StringUtil::CharacterIsDigit(part[0]) || !std::all_of(part.begin(), part.end(), is_plain);
	};
	for (auto &call : references.window_calls) {
		auto is_elsewhere = !call[0].empty() && !StringUtil::CIEquals(call[0], info.catalog) &&
		                    !StringUtil::CIEquals(call[0], SYSTEM_CATALOG);
		if (is_elsewhere || needs_quotes(call[1]) || needs_quotes(call[2])) {
			throw InvalidInputException(
			    "DuckLake cannot store a window call of %s: it would lose its catalog or its quotes", call[2]);
		}
	}
}

void Drop(Session &session, ClientContext &context, DropInfo &info) {
	if (info.type == CatalogType::SCHEMA_ENTRY && IsDuckLake(Catalog::GetCatalog(context, info.catalog))) {
		session.Ask(QOD_DROP_SCHEMA, {info.name});
	}
}

child_list_t<LogicalType> FieldsOf(const LogicalType &type) {
	switch (type.id()) {
	case LogicalTypeId::STRUCT:
		return StructType::GetChildTypes(type);
	case LogicalTypeId::LIST:
		return {{"element", ListType::GetChildType(type)}};
	case LogicalTypeId::MAP:
		return {{"key", MapType::KeyType(type)}, {"value", MapType::ValueType(type)}};
	default:
		return {};
	}
}

void CheckTypeChange(Session &session, const LogicalType &from, const LogicalType &to) {
	if (from.id() != to.id()) {
		session.Ask(QOD_TYPE_CHANGE, {KindOf(from), KindOf(to)});
	}
	for (auto &old_field : FieldsOf(from)) {
		for (auto &new_field : FieldsOf(to)) {
			if (StringUtil::CIEquals(old_field.first, new_field.first)) {
				CheckTypeChange(session, old_field.second, new_field.second);
			}
		}
	}
}

// DuckLake finds a column or field in any letter case, and then changes it only if the case is the same.
void Respell(TableCatalogEntry &table, string &column) {
	column = table.ColumnExists(column) ? table.GetColumn(column).Name() : column;
}

void Respell(TableCatalogEntry &table, vector<string> &path) {
	Respell(table, path[0]);
	auto type = table.ColumnExists(path[0]) ? table.GetColumn(path[0]).Type() : LogicalType();
	for (idx_t i = 1; i < path.size(); i++) {
		for (auto &field : FieldsOf(std::exchange(type, LogicalType()))) {
			if (StringUtil::CIEquals(field.first, path[i])) {
				std::tie(path[i], type) = field;
			}
		}
	}
}

// DuckLake ignores a USING clause that is a cast of any column to any type.
bool IsPlainCast(Binder &binder, const ChangeColumnTypeInfo &change) {
	if (change.expression->GetExpressionClass() != ExpressionClass::CAST) {
		return false;
	}
	auto &cast = change.expression->Cast<CastExpression>();
	auto type = cast.cast_type;
	binder.BindLogicalType(type);
	return cast.child->GetExpressionClass() == ExpressionClass::COLUMN_REF &&
	       StringUtil::CIEquals(cast.child->Cast<ColumnRefExpression>().GetColumnName(), change.column_name) &&
	       type == change.target_type;
}

void ChangeType(Session &session, Binder &binder, TableCatalogEntry &table, ChangeColumnTypeInfo &change) {
	Respell(table, change.column_name);
	if (!IsPlainCast(binder, change)) {
		session.Ask(QOD_TYPE_CHANGE, {"USING", KindOf(change.target_type)});
	}
	change.target_type = StoredType(session, change.target_type);
	if (table.ColumnExists(change.column_name)) {
		CheckTypeChange(session, table.GetColumn(change.column_name).Type(), change.target_type);
	}
}

void AlterTable(Session &session, Binder &binder, TableCatalogEntry &table, AlterTableInfo &info) {
	switch (info.alter_table_type) {
	case AlterTableType::ADD_COLUMN:
		return CheckColumn(session, info.Cast<AddColumnInfo>().new_column);
	case AlterTableType::ADD_FIELD:
		Respell(table, info.Cast<AddFieldInfo>().column_path);
		return CheckColumn(session, info.Cast<AddFieldInfo>().new_field);
	case AlterTableType::RENAME_COLUMN:
		return Respell(table, info.Cast<RenameColumnInfo>().old_name);
	case AlterTableType::RENAME_FIELD:
		return Respell(table, info.Cast<RenameFieldInfo>().column_path);
	case AlterTableType::REMOVE_FIELD:
		return Respell(table, info.Cast<RemoveFieldInfo>().column_path);
	case AlterTableType::SET_DEFAULT:
		FoldDefault(binder, info.Cast<SetDefaultInfo>().expression);
		return Respell(table, info.Cast<SetDefaultInfo>().column_name);
	case AlterTableType::ALTER_COLUMN_TYPE:
		return ChangeType(session, binder, table, info.Cast<ChangeColumnTypeInfo>());
	case AlterTableType::SET_NOT_NULL:
		return ReportReadForWrite(session, binder.context, table);
	default:
		return;
	}
}

bool RemovesFields(AlterTableInfo &change, const ColumnDefinition &column) {
	switch (change.alter_table_type) {
	case AlterTableType::REMOVE_COLUMN:
		return StringUtil::CIEquals(change.Cast<RemoveColumnInfo>().removed_column, column.Name());
	case AlterTableType::REMOVE_FIELD:
		return StringUtil::CIEquals(change.Cast<RemoveFieldInfo>().column_path[0], column.Name());
	case AlterTableType::ALTER_COLUMN_TYPE:
		return StringUtil::CIEquals(change.Cast<ChangeColumnTypeInfo>().column_name, column.Name()) &&
		       TypeVisitor::Contains(column.Type(), LogicalTypeId::STRUCT);
	default:
		return false;
	}
}

// What the open transaction has altered, for the statements that DuckLake gets wrong after that.
struct AlteredEntries : ClientContextState {
	static AlteredEntries &Of(ClientContext &context) {
		return *context.registered_state->GetOrCreate<AlteredEntries>("qod_altered_entries");
	}
	// A rename of an altered view or committed table loses the changes, and keeps both names.
	void Note(CatalogEntry &entry, bool renames) {
		if (entry.type == CatalogType::TABLE_ENTRY) {
			auto id = static_cast<DuckLakeTable &>(entry).table_id;
			if (id >= DuckLakeTable::FIRST_UNCOMMITTED_ID) {
				return;
			}
			table_ids.insert(id);
		}
		auto name = std::make_pair(entry.ParentSchema().name, entry.name);
		if (!renames) {
			names.insert(name);
		} else if (names.count(name)) {
			throw InvalidInputException("DuckLake cannot rename %s in the transaction that has altered it: rename it "
			                            "first, or after the commit",
			                            entry.name);
		}
	}
	// DuckLake forgets a field that one transaction adds and drops, and gives its id and its values to the next new
	// one.
	void CheckRemoval(TableCatalogEntry &table, AlterTableInfo &change) {
		auto [first, is_new] = first_fields.try_emplace(static_cast<DuckLakeTable &>(table).table_id);
		for (auto &column : table.GetColumns().Logical()) {
			auto &field = FieldOf(table, column);
			auto nested = NestedFields(field);
			if (is_new) {
				first->second[field.id] = nested;
			}
			auto before = first->second.find(field.id);
			auto may_have_grown = before == first->second.end() || before->second != nested;
			if (may_have_grown && RemovesFields(change, column)) {
				throw InvalidInputException("DuckLake cannot drop %s, or a field of it, in the transaction that has "
				                            "added or changed it: commit that first",
				                            column.Name());
			}
		}
	}
	bool IsNewOrAltered(TableCatalogEntry &table) const {
		auto id = static_cast<DuckLakeTable &>(table).table_id;
		return id >= DuckLakeTable::FIRST_UNCOMMITTED_ID || table_ids.count(id);
	}
	void TransactionBegin(MetaTransaction &, ClientContext &) override {
		names.clear();
		table_ids.clear();
		first_fields.clear();
		unpartitioned.clear();
	}
	std::set<std::pair<string, string>> names;
	std::set<idx_t> table_ids;
	// By the ids of table and column, as they were before the transaction altered the table.
	std::map<idx_t, std::map<idx_t, Fields>> first_fields;
	// Until the commit, DuckLake takes such a table for one that is partitioned by no columns, and fails to write to
	// it.
	std::map<idx_t, bool> unpartitioned;
};

void CheckWrites(AlteredEntries &altered, LogicalOperator &op) {
	auto table = op.type == LogicalOperatorType::LOGICAL_INSERT       ? &op.Cast<LogicalInsert>().table
	             : op.type == LogicalOperatorType::LOGICAL_UPDATE     ? &op.Cast<LogicalUpdate>().table
	             : op.type == LogicalOperatorType::LOGICAL_MERGE_INTO ? &op.Cast<LogicalMergeInto>().table
	                                                                  : nullptr;
	if (table && IsDuckLake(table->catalog) && altered.unpartitioned[static_cast<DuckLakeTable *>(table)->table_id]) {
		throw InvalidInputException(
		    "DuckLake cannot write to %s in the transaction that resets its partitioning: commit that first",
		    table->name);
	}
	for (auto &child : op.children) {
		CheckWrites(altered, *child);
	}
}

// DuckLake replaces a table before the query runs. If the old definition is the transaction's own, that frees it and
// deletes the files that the transaction has written to it.
void CheckReplacement(AlteredEntries &altered, BoundCreateTableInfo &created, LogicalOperator &op) {
	auto table = op.type == LogicalOperatorType::LOGICAL_GET ? op.Cast<LogicalGet>().GetTable() : nullptr;
	if (table && &table->catalog == &created.schema.catalog && table->schema.name == created.schema.name &&
	    StringUtil::CIEquals(table->name, created.Base().table) && altered.IsNewOrAltered(*table)) {
		throw InvalidInputException("DuckLake cannot replace %s with a query of itself in the transaction that has "
		                            "created or altered it: commit that first, or give the new table another name",
		                            table->name);
	}
	for (auto &child : op.children) {
		CheckReplacement(altered, created, *child);
	}
}

// DuckLake adds the new name and drops the old one. If the entry is the transaction's own, those are the same.
void CheckNewName(ClientContext &context, CatalogEntry &entry, AlterInfo &info) {
	auto &name = info.type == AlterType::ALTER_VIEW ? info.Cast<RenameViewInfo>().new_view_name
	                                                : info.Cast<RenameTableInfo>().new_table_name;
	if (StringUtil::CIEquals(entry.name, name) && MetaTransaction::Get(context).ModifiedDatabase()) {
		throw InvalidInputException("DuckLake can lose %s if a transaction that has written renames it to the same "
		                            "name: rename it first, or by way of another name",
		                            entry.name);
	}
}

void Alter(Session &session, Binder &binder, AlterInfo &info) {
	auto &context = binder.context;
	auto catalog = info.catalog.empty() ? nullptr : Catalog::GetCatalogEntry(context, info.catalog);
	if (!catalog || !IsDuckLake(*catalog)) {
		return;
	}
	// A new field has no text form, and is checked as a column.
	if (info.type != AlterType::ALTER_TABLE ||
	    info.Cast<AlterTableInfo>().alter_table_type != AlterTableType::ADD_FIELD) {
		session.Ask(QOD_STORED_TEXT, {info.ToString()});
	}
	auto entry =
	    catalog->GetEntry(context, info.schema, {CatalogType::TABLE_ENTRY, info.name}, OnEntryNotFound::RETURN_NULL);
	if (!entry) {
		return;
	}
	auto change = info.type == AlterType::ALTER_TABLE ? &info.Cast<AlterTableInfo>() : nullptr;
	auto renames =
	    change ? change->alter_table_type == AlterTableType::RENAME_TABLE : info.type == AlterType::ALTER_VIEW;
	AlteredEntries::Of(context).Note(*entry, renames);
	if (renames) {
		CheckNewName(context, *entry, info);
	}
	if (change && entry->type == CatalogType::TABLE_ENTRY) {
		if (change->alter_table_type == AlterTableType::SET_PARTITIONED_BY) {
			AlteredEntries::Of(context).unpartitioned[static_cast<DuckLakeTable &>(*entry).table_id] =
			    change->Cast<SetPartitionedByInfo>().partition_keys.empty();
		}
		AlteredEntries::Of(context).CheckRemoval(entry->Cast<TableCatalogEntry>(), *change);
		AlterTable(session, binder, entry->Cast<TableCatalogEntry>(), *change);
	}
}

} // namespace

void ReportReadForWrite(Session &session, ClientContext &context, TableCatalogEntry &table) {
	unique_ptr<FunctionData> unused;
	auto scan = table.GetScanFunction(context, unused, {CatalogType::TABLE_ENTRY, table.name});
	session.Ask(QOD_READ_FOR_WRITE, {to_string(static_cast<DuckLakeTable &>(table).table_id),
	                                 to_string(static_cast<DuckLakeScan &>(*scan.function_info).snapshot_id)});
}

void CheckDefinition(Session &session, Binder &binder, LogicalOperator &statement) {
	switch (statement.type) {
	case LogicalOperatorType::LOGICAL_CREATE_TABLE: {
		auto &create = statement.Cast<LogicalCreateTable>();
		if (IsDuckLake(create.schema.catalog)) {
			if (create.info->Base().on_conflict == OnCreateConflict::REPLACE_ON_CONFLICT) {
				CheckReplacement(AlteredEntries::Of(binder.context), *create.info, create);
			}
			CreateTable(session, binder, create);
		}
		return;
	}
	case LogicalOperatorType::LOGICAL_CREATE_SCHEMA:
	case LogicalOperatorType::LOGICAL_CREATE_VIEW:
	case LogicalOperatorType::LOGICAL_CREATE_MACRO: {
		auto &info = *statement.Cast<LogicalCreate>().info;
		if (IsDuckLake(Catalog::GetCatalog(binder.context, info.catalog))) {
			session.Ask(QOD_STORED_TEXT, {info.ToString()});
			if (statement.type != LogicalOperatorType::LOGICAL_CREATE_SCHEMA) {
				CheckWindowCalls(info);
			}
			if (statement.type == LogicalOperatorType::LOGICAL_CREATE_MACRO) {
				CheckDefaults(session, info.Cast<CreateMacroInfo>());
			}
		}
		return;
	}
	case LogicalOperatorType::LOGICAL_DROP:
		return Drop(session, binder.context, statement.Cast<LogicalSimple>().info->Cast<DropInfo>());
	case LogicalOperatorType::LOGICAL_ALTER:
		return Alter(session, binder, statement.Cast<LogicalSimple>().info->Cast<AlterInfo>());
	case LogicalOperatorType::LOGICAL_EXPLAIN:
		return CheckDefinition(session, binder, *statement.children[0]);
	default:
		return CheckWrites(AlteredEntries::Of(binder.context), statement);
	}
}

} // namespace qod
