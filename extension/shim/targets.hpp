// The part of gate 2 that the lookup callback misses: the targets of writes and DDL, settings, and the expressions
// that DuckDB binds on binders of its own.
#pragma once

#include "duckdb/catalog/catalog_entry/table_catalog_entry.hpp"
#include "duckdb/parser/parsed_data/alter_table_info.hpp"
#include "duckdb/parser/parsed_data/create_index_info.hpp"
#include "duckdb/parser/parsed_data/create_view_info.hpp"
#include "duckdb/parser/statement/list.hpp"
#include "duckdb/parser/statement/merge_into_statement.hpp"
#include "duckdb/parser/tableref/basetableref.hpp"
#include "duckdb/planner/binder.hpp"
#include "references.hpp"

namespace qod {

class Targets {
public:
	Targets(Session &session, Binder &binder) : session(session), binder(binder), context(binder.context) {
	}

	void Visit(SQLStatement &statement);

private:
	// targets.cpp
	optional_ptr<CatalogEntry> Written(const TableRef &target);
	void Set(SetStatement &set);
	void Create(CreateInfo &info);
	void Index(CreateIndexInfo &index);
	static bool Replaces(CreateInfo &info);
	void NewEntry(CreateInfo &info, qod_kind kind, const string &name);
	void NewName(qod_kind kind, CatalogType type, const Words &name);
	optional_ptr<CatalogEntry> Target(CatalogType type, string &catalog, string &schema, const string &name,
	                                  OnEntryNotFound if_missing);
	void View(CreateViewInfo &view);
	void Schema(string &catalog, const string &schema, qod_use use);
	void Drop(DropInfo &info);
	void Dependents(CatalogEntry *dropped);
	void Unusual(const string &form);
	void DefinesIn(const string &catalog);

	// targets_alter.cpp
	void Alter(AlterInfo &info);
	static string RedefinedColumn(AlterInfo &info);
	void AlterTable(CatalogEntry &table, AlterTableInfo &info);
	void BeforeAlter(CatalogEntry &entry, const string &except_column = "");
	void StoreBy(CatalogEntry &table, const ParsedExpression &key);
	void AddColumn(CatalogEntry &entry, const ColumnDefinition &column);
	void RenameColumn(CatalogEntry &entry, const RenameColumnInfo &info);
	void NewColumnName(TableCatalogEntry &table, const string &name, const LogicalType &type);
	void ChangeType(CatalogEntry &entry, ChangeColumnTypeInfo &change);
	void NewType(TableCatalogEntry &table, const string &column, const LogicalType &to);
	void Rename(CatalogEntry &entry, const string &to);
	void AskOfColumn(qod_topic topic, CatalogEntry &table, const string &column);

	// targets_expressions.cpp
	void BeforeWrite(optional_ptr<CatalogEntry> target, const vector<unique_ptr<ParsedExpression>> &returned,
	                 bool only_deletes = false);
	void RefuseMacros(CatalogEntry &table, const ReferenceList &in_definition);
	void OmitDefaults(MergeIntoStatement &merge);
	void SortKey(const ParsedExpression &key);
	void NewColumn(const Words &table, const ColumnDefinition &column);
	void NewDefault(const Words &table, const ParsedExpression *value);
	void BindsFrom(const Words &place);
	void LookUpIn(const ParsedExpression &expression);
	void LookUpIn(const unique_ptr<ParsedExpression> &expression);
	void LookUpIn(const vector<unique_ptr<ParsedExpression>> &expressions);
	LogicalType LookUpIn(LogicalType type);
	void LookUpIn(Constraint &constraint, const Words &table);

	Session &session;
	Binder &binder;
	ClientContext &context;
	unordered_set<const CatalogEntry *> expanded;
	bool defines_stored_table = false;
};

} // namespace qod
