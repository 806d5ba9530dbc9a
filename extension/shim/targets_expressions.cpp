// Reports the names in expressions that DuckDB binds on binders of its own, which nothing watches.
#include "duckdb/catalog/catalog_entry/scalar_macro_catalog_entry.hpp"
#include "duckdb/catalog/catalog_entry/schema_catalog_entry.hpp"
#include "duckdb/function/scalar_macro_function.hpp"
#include "duckdb/parser/constraints/list.hpp"
#include "duckdb/parser/expression/cast_expression.hpp"
#include "duckdb/parser/expression/function_expression.hpp"
#include "duckdb/parser/parsed_expression_iterator.hpp"
#include "duckdb/planner/expression_binder/constant_binder.hpp"
#include "targets.hpp"

namespace qod {

static constexpr const char *NO_SUBQUERY = "This clause cannot contain subqueries, not even in a macro";

// It would be stored as it is, and take the values of each writer's statement.
static constexpr const char *NO_PARAMETER = "A table's definition cannot hold a parameter: write its value there";

// For a check or a generated column, whose author could read the row's values from what it has drawn.
static void RefuseSequences(const ParsedExpression &on_row) {
	if (on_row.GetExpressionClass() == ExpressionClass::FUNCTION && NamesSequence(on_row.Cast<FunctionExpression>())) {
		throw BinderException("A check or a generated column cannot use a sequence: draw from it in a default");
	}
	ParsedExpressionIterator::EnumerateChildren(on_row, RefuseSequences);
}

// DuckDB binds the defaults and checks as the user's own SQL, and works out some of their arguments as it does. It
// binds the `returned` list unwatched, and the generated columns in it too.
void Targets::BeforeWrite(optional_ptr<CatalogEntry> target, const vector<unique_ptr<ParsedExpression>> &returned,
                          bool only_deletes) {
	auto table = target && target->type == CatalogType::TABLE_ENTRY ? &target->Cast<TableCatalogEntry>() : nullptr;
	if (table && !table->temporary && !ExpressionsOf(*table).empty()) {
		session.Require(*table, QOD_WRITE);
		RequireStoredExpressions(session, binder, *table, only_deletes);
	}
	if (returned.empty()) {
		return;
	}
	session.draws_unwatched = true;
	if (table && table->temporary) {
		LookUpIn(ExpressionsOf(*table));
	} else if (table) {
		ReferenceList generated;
		generated.Add(*table);
		RefuseMacros(*table, generated);
	}
	LookUpIn(returned);
}

void Targets::RefuseMacros(CatalogEntry &table, const ReferenceList &in_definition) {
	for (auto &[name, type, location] : in_definition.all) {
		if (!FindBuiltIn(context, type, name[2])) {
			auto schema = name[1].empty() ? NameOf(table)[1] : name[1];
			session.RequireForStoredSQL(QOD_OBJECT, QOD_MACRO, {NameOf(table)[0], schema, name[2]});
		}
	}
}

// DuckDB would paste a default in place of the word DEFAULT, where a word in it such as `user` can find a column of
// the source. A column that is left out gets its default with nothing in scope.
void Targets::OmitDefaults(MergeIntoStatement &merge) {
	auto is_default = [](auto &value) { return value->GetExpressionType() == ExpressionType::VALUE_DEFAULT; };
	for (auto &condition : merge.actions) {
		for (auto &action : condition.second) {
			auto &names = action->insert_columns;
			auto &values = action->expressions;
			if (std::none_of(values.begin(), values.end(), is_default)) {
				continue;
			}
			auto table = Written(*merge.target);
			if (!table || table->type != CatalogType::TABLE_ENTRY) {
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

// Whoever writes to the table, and upkeep, would run a sort key's code without having named it.
void Targets::SortKey(const ParsedExpression &key) {
	auto is_stored =
	    key.GetExpressionClass() == ExpressionClass::FUNCTION &&
	    !FindBuiltIn(context, CatalogType::SCALAR_FUNCTION_ENTRY, key.Cast<FunctionExpression>().function_name);
	if (is_stored || key.GetExpressionClass() == ExpressionClass::SUBQUERY ||
	    key.GetExpressionClass() == ExpressionClass::WINDOW) {
		Unusual("SORTED BY with a macro, a window or a subquery");
	}
	if (key.GetExpressionClass() == ExpressionClass::FUNCTION && NamesSequence(key.Cast<FunctionExpression>())) {
		session.Ask(QOD_CODE_IN_SORT_KEY, {key.Cast<FunctionExpression>().function_name});
	} else if (key.GetExpressionClass() == ExpressionClass::CAST) {
		Scoped<bool> defining(session.defines_sort_key, true);
		LookUpIn(key.Cast<CastExpression>().cast_type);
	}
	ParsedExpressionIterator::EnumerateChildren(key, [&](const ParsedExpression &child) { SortKey(child); });
}

void Targets::NewColumn(const Words &table, const ColumnDefinition &column) {
	if (!column.Generated()) {
		return NewDefault(table, HasDefault(column) ? &column.DefaultValue() : nullptr);
	}
	Scoped<StoredCode> named(session.stored_code, {});
	LookUpIn(column.GeneratedExpression());
	if (!defines_stored_table) {
		return;
	}
	if (!session.stored_code.all.empty()) {
		session.Ask(QOD_CODE_IN_GENERATED_COLUMN, {column.Name()});
	}
	RefuseSequences(column.GeneratedExpression());
}

// DuckDB binds it unwatched, and for an ALTER only as that runs, when it also finds what is hidden from the user.
void Targets::NewDefault(const Words &table, const ParsedExpression *value) {
	if (!value) {
		return;
	}
	LookUpIn(*value);
	if (defines_stored_table) {
		BindsFrom(table);
		BindDefault(binder, table, *value);
	}
}

// Notes that a search path starts at this catalog and schema, which may be written in any case.
void Targets::BindsFrom(const Words &place) {
	auto schema = Catalog::GetSchema(context, place[0], place[1], OnEntryNotFound::RETURN_NULL);
	auto name = schema ? NameOf(*schema) : place;
	session.stored_code.calling_views.insert({name[0], name[1]});
}

// Reports the macros and types that an expression names. Gate 1 covers the built-in functions.
void Targets::LookUpIn(const ParsedExpression &expression) {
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
				for (auto &parameter : macro->default_parameters) {
					LookUpIn(parameter.second);
				}
			}
		}
	} else if (expression.GetExpressionClass() == ExpressionClass::CAST) {
		LookUpIn(expression.Cast<CastExpression>().cast_type);
	} else if (expression.GetExpressionClass() == ExpressionClass::SUBQUERY) {
		// None of these clauses can run one, but DuckDB binds one that is given to a macro with a typed parameter.
		throw BinderException(expression, NO_SUBQUERY);
	} else if (expression.GetExpressionClass() == ExpressionClass::PARAMETER && defines_stored_table) {
		throw BinderException(NO_PARAMETER);
	}
	ParsedExpressionIterator::EnumerateChildren(expression, [&](const ParsedExpression &child) { LookUpIn(child); });
}

void Targets::LookUpIn(const unique_ptr<ParsedExpression> &expression) {
	if (expression) {
		LookUpIn(*expression);
	}
}

void Targets::LookUpIn(const vector<unique_ptr<ParsedExpression>> &expressions) {
	for (auto &expression : expressions) {
		LookUpIn(expression);
	}
}

LogicalType Targets::LookUpIn(LogicalType type) {
	try {
		binder.BindLogicalType(type);
	} catch (const CatalogException &) { // DuckDB also looks beside the table, and watches that lookup
	}
	return type;
}

void Targets::LookUpIn(Constraint &constraint, const Words &table) {
	if (constraint.type == ConstraintType::CHECK) {
		LookUpIn(constraint.Cast<CheckConstraint>().expression);
		if (defines_stored_table) {
			RefuseSequences(*constraint.Cast<CheckConstraint>().expression);
		}
	} else if (constraint.type == ConstraintType::FOREIGN_KEY) {
		// A key probes the rows of the table that it refers to, and holds them in place.
		auto &key = constraint.Cast<ForeignKeyConstraint>().info;
		if (key.schema.empty() && StringUtil::CIEquals(key.table, table[2])) {
			return;
		}
		Words parent {"", key.schema, key.table};
		Resolve(session, context, CatalogType::TABLE_ENTRY, parent, QOD_READ);
		if (auto found = Resolve(session, context, CatalogType::TABLE_ENTRY, parent, QOD_ALTER)) {
			BeforeAlter(*found);
		}
	}
}

// The writer runs the defaults, checks and generated columns without having named them. What a function does with its
// arguments as it binds leaves no trace in the plan, so they are bound once more, for gate 1 to see as what they are.
void RequireStoredExpressions(Session &session, Binder &parent, TableCatalogEntry &table, bool only_deletes) {
	for (auto &expression : ExpressionsOf(table)) {
		RefuseComputedName(session, *expression);
		if (expression->HasParameter()) {
			throw BinderException(NO_PARAMETER);
		}
	}
	Scoped<qod_asker> stored_sql(session.asker, QOD_FOR_STORED_SQL);
	auto binder = Binder::CreateBinder(session.context, &parent, BinderType::VIEW_BINDER);
	binder->SetSearchPath(table.catalog, table.schema.name);
	binder->BindConstraints(table);
	for (auto &constraint : table.GetConstraints()) {
		if (constraint->type == ConstraintType::CHECK) {
			RefuseSequences(*constraint->Cast<CheckConstraint>().expression);
		}
	}
	if (only_deletes) {
		return;
	}
	for (auto &column : table.GetColumns().Logical()) {
		if (column.Generated()) {
			BindOnColumns(parent, table, column.GeneratedExpression());
			RefuseSequences(column.GeneratedExpression());
		} else if (HasDefault(column)) {
			BindDefault(parent, NameOf(table), column.DefaultValue());
		}
	}
}

void RefuseSubqueryIn(CatalogEntry &macro) {
	for (auto &overload : macro.Cast<ScalarMacroCatalogEntry>().macros) {
		auto has_subquery = overload->Cast<ScalarMacroFunction>().expression->HasSubquery();
		for (auto &parameter : overload->default_parameters) {
			has_subquery |= parameter.second->HasSubquery();
		}
		if (has_subquery) {
			throw BinderException(NO_SUBQUERY);
		}
	}
}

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

} // namespace qod
