// Reports what an ALTER or a COMMENT acts on.
#include "duckdb/catalog/catalog_entry/schema_catalog_entry.hpp"
#include "duckdb/common/type_visitor.hpp"
#include "duckdb/parser/expression/columnref_expression.hpp"
#include "duckdb/parser/expression/function_expression.hpp"
#include "duckdb/parser/parsed_expression_iterator.hpp"
#include "targets.hpp"

namespace qod {

void Targets::Alter(AlterInfo &info) {
	if (info.type == AlterType::ALTER_DATABASE || info.type == AlterType::CHANGE_OWNERSHIP) {
		return Unusual(info.type == AlterType::ALTER_DATABASE ? "ALTER DATABASE" : "ALTER SEQUENCE");
	}
	auto type = info.type == AlterType::SET_COLUMN_COMMENT ? CatalogType::TABLE_ENTRY : info.GetCatalogType();
	auto entry = Target(type, info.catalog, info.schema, info.name, info.if_not_found);
	if (entry) {
		BeforeAlter(*entry, RedefinedColumn(info));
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

// The column that is dropped or gets another default, if one does.
string Targets::RedefinedColumn(AlterInfo &info) {
	switch (info.type == AlterType::ALTER_TABLE ? info.Cast<AlterTableInfo>().alter_table_type
	                                            : AlterTableType::INVALID) {
	case AlterTableType::REMOVE_COLUMN:
		return info.Cast<RemoveColumnInfo>().removed_column;
	case AlterTableType::SET_DEFAULT:
		return info.Cast<SetDefaultInfo>().column_name;
	default:
		return "";
	}
}

void Targets::AlterTable(CatalogEntry &table, AlterTableInfo &info) {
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
		return RenameColumn(table, info.Cast<RenameColumnInfo>());
	case AlterTableType::RENAME_FIELD:
	case AlterTableType::REMOVE_FIELD:
		return AskOfColumn(QOD_CHANGE_FIELDS, table, info.GetColumnName());
	case AlterTableType::REMOVE_COLUMN:
		return AskOfColumn(QOD_DROP_COLUMN, table, info.Cast<RemoveColumnInfo>().removed_column);
	case AlterTableType::ADD_COLUMN:
		return AddColumn(table, info.Cast<AddColumnInfo>().new_column);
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

// Any change of a native table binds its generated columns, defaults and checks again as it runs: unwatched, and
// finding what is hidden from the user.
void Targets::BeforeAlter(CatalogEntry &entry, const string &except_column) {
	if (entry.type != CatalogType::TABLE_ENTRY || !entry.ParentCatalog().IsDuckCatalog()) {
		return;
	}
	auto &table = entry.Cast<TableCatalogEntry>();
	if (table.temporary) { // they are the user's own SQL
		return LookUpIn(ExpressionsOf(table, except_column));
	}
	Scoped<qod_asker> stored_sql(session.asker, QOD_FOR_STORED_SQL);
	Scoped<StoredCode> named(session.stored_code, {});
	for (auto &column : table.GetColumns().Logical()) {
		if (column.Generated() && !StringUtil::CIEquals(column.Name(), except_column)) {
			BindOnColumns(binder, table, column.GeneratedExpression());
		}
		if (!session.stored_code.all.empty()) {
			session.Ask(QOD_CODE_IN_GENERATED_COLUMN, {column.Name()});
		}
	}
	ReferenceList references;
	for (auto &expression : ExpressionsOf(table, except_column)) {
		references.Add(*expression);
	}
	RefuseMacros(table, references);
}

// Any part of a dotted name may be the column's, and a key that takes columns in another way may take any.
void Targets::StoreBy(CatalogEntry &table, const ParsedExpression &key) {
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

void Targets::AddColumn(CatalogEntry &entry, const ColumnDefinition &column) {
	if (entry.type == CatalogType::TABLE_ENTRY) {
		NewColumnName(entry.Cast<TableCatalogEntry>(), column.Name(), column.Type());
	}
	if (HasDefault(column)) {
		AskOfColumn(QOD_ADD_DEFAULT, entry, column.Name());
	}
	NewColumn(NameOf(entry), column);
}

void Targets::RenameColumn(CatalogEntry &entry, const RenameColumnInfo &info) {
	if (entry.type == CatalogType::TABLE_ENTRY) {
		auto &table = entry.Cast<TableCatalogEntry>();
		auto type = table.ColumnExists(info.old_name) ? table.GetColumn(info.old_name).Type() : LogicalType::SQLNULL;
		NewColumnName(table, info.new_name, type);
		session.Ask(QOD_RENAME_COLUMN, {Identify(session, table, QOD_ALTER), info.old_name, info.new_name});
	}
}

// dbt's copy of a column is to give that column its type.
void Targets::NewColumnName(TableCatalogEntry &table, const string &name, const LogicalType &type) {
	for (auto &original : session.Ask(QOD_ADD_COLUMN, {Identify(session, table, QOD_ALTER), name}).All(QOD_TEXT)) {
		if (table.ColumnExists(original) && table.GetColumn(original).Type() != LookUpIn(type)) {
			NewType(table, original, type);
		}
	}
}

void Targets::ChangeType(CatalogEntry &entry, ChangeColumnTypeInfo &change) {
	LookUpIn(change.expression);
	auto table = entry.type == CatalogType::TABLE_ENTRY ? &entry.Cast<TableCatalogEntry>() : nullptr;
	if (table && table->IsDuckTable() && change.expression && !change.expression->HasParameter()) {
		BindOnColumns(binder, *table, *change.expression);
	}
	if (table && table->ColumnExists(change.column_name)) {
		NewType(*table, change.column_name, change.target_type);
	}
}

// The new type may lack a field, or round and print values in another way.
void Targets::NewType(TableCatalogEntry &table, const string &column, const LogicalType &to) {
	auto &from = table.GetColumn(column).Type();
	if (TypeVisitor::Contains(from, LogicalTypeId::STRUCT)) {
		AskOfColumn(QOD_CHANGE_FIELDS, table, column);
	} else if (!from.IsIntegral() || !LookUpIn(to).IsIntegral()) {
		AskOfColumn(QOD_CHANGE_TYPE, table, column);
	}
}

void Targets::Rename(CatalogEntry &entry, const string &to) {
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

void Targets::AskOfColumn(qod_topic topic, CatalogEntry &table, const string &column) {
	if (table.type == CatalogType::TABLE_ENTRY) {
		session.Ask(topic, {Identify(session, table.Cast<TableCatalogEntry>(), QOD_ALTER), column});
	}
}

} // namespace qod
