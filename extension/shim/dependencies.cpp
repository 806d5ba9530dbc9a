// What the SQL of a view, a macro or a policy names, found without binding it.
#include "duckdb/catalog/catalog_entry/macro_catalog_entry.hpp"
#include "duckdb/catalog/catalog_entry/schema_catalog_entry.hpp"
#include "duckdb/catalog/catalog_entry/view_catalog_entry.hpp"
#include "duckdb/function/scalar_macro_function.hpp"
#include "duckdb/function/table_macro_function.hpp"
#include "duckdb/main/attached_database.hpp"
#include "duckdb/main/database_manager.hpp"
#include "duckdb/parser/expression/columnref_expression.hpp"
#include "duckdb/parser/expression/function_expression.hpp"
#include "duckdb/parser/expression/lambda_expression.hpp"
#include "duckdb/parser/expression/subquery_expression.hpp"
#include "duckdb/parser/expression/window_expression.hpp"
#include "duckdb/parser/parsed_expression_iterator.hpp"
#include "duckdb/parser/tableref/basetableref.hpp"
#include "duckdb/parser/tableref/showref.hpp"
#include "duckdb/parser/tableref/table_function_ref.hpp"
#include "ducklake/ducklake.hpp"
#include "protect.hpp"

namespace qod {

namespace {

// A name as it is written, with empty parts for those left out.
struct Reference {
	Words name;
	bool is_call;
};

class ReferenceList {
public:
	void Add(ParsedExpression &expression) {
		if (expression.GetExpressionClass() == ExpressionClass::FUNCTION) {
			auto &call = expression.Cast<FunctionExpression>();
			all.push_back({{call.catalog, call.schema, call.function_name}, true});
			is_dynamic |= StringUtil::CIEquals(call.function_name, "query") ||
			              StringUtil::CIEquals(call.function_name, "query_table");
		} else if (expression.GetExpressionClass() == ExpressionClass::WINDOW) {
			auto &call = expression.Cast<WindowExpression>();
			all.push_back({{call.catalog, call.schema, call.function_name}, true});
		} else if (expression.GetExpressionClass() == ExpressionClass::SUBQUERY) {
			Add(*expression.Cast<SubqueryExpression>().subquery->node);
		} else if (expression.GetExpressionClass() == ExpressionClass::LAMBDA) {
			AddParameters(expression.Cast<LambdaExpression>());
		} else if (expression.GetExpressionClass() == ExpressionClass::COLUMN_REF) {
			// Of `a.b`, the binder keeps no location for `a` if it is a column.
			auto &column = expression.Cast<ColumnRefExpression>();
			columns.push_back(
			    MentionOf(column.column_names[0], column.IsQualified() ? optional_idx() : column.query_location));
		}
		ParsedExpressionIterator::EnumerateChildren(expression, [&](ParsedExpression &child) { Add(child); });
	}

	void Add(QueryNode &query) {
		ParsedExpressionIterator::EnumerateQueryNodeChildren(
		    query, [&](unique_ptr<ParsedExpression> &expression) { Add(*expression); },
		    [&](TableRef &from) {
			    aliases.insert(AliasOf(from));
			    if (from.type == TableReferenceType::BASE_TABLE) {
				    auto &table = from.Cast<BaseTableRef>();
				    all.push_back({{table.catalog_name, table.schema_name, table.table_name}, false});
			    } else if (from.type == TableReferenceType::SHOW_REF && from.Cast<ShowRef>().query) {
				    Add(*from.Cast<ShowRef>().query);
			    }
		    });
	}

	// The iterator may rewrite what it visits, so it gets copies of what other connections share.
	void Add(CatalogEntry &entry) {
		if (entry.type == CatalogType::VIEW_ENTRY) {
			Add(*entry.Cast<ViewCatalogEntry>().GetQuery().node->Copy());
		} else if (entry.type == CatalogType::MACRO_ENTRY || entry.type == CatalogType::TABLE_MACRO_ENTRY) {
			for (auto &macro : static_cast<MacroCatalogEntry &>(entry).macros) {
				macro->type == MacroType::SCALAR_MACRO ? Add(*macro->Cast<ScalarMacroFunction>().expression->Copy())
				                                       : Add(*macro->Cast<TableMacroFunction>().query_node->Copy());
			}
		}
	}

	vector<Reference> all;
	vector<Mention> columns;
	case_insensitive_set_t aliases;
	// It works out names as it binds, so they may be any.
	bool is_dynamic = false;
	Words weak_parameters;

private:
	void AddParameters(const LambdaExpression &lambda) {
		string is_no_lambda;
		for (auto &parameter : lambda.ExtractColumnRefExpressions(is_no_lambda)) {
			auto &name = parameter.get().Cast<ColumnRefExpression>().GetColumnName();
			ParsedExpressionIterator::VisitExpression<ColumnRefExpression>(*lambda.expr, [&](auto &use) {
				if (StringUtil::CIEquals(use.column_names[0], name) && use.column_names != Words {name}) {
					weak_parameters.push_back(name);
				}
			});
		}
	}
};

// Whether a reference could lead into a schema, from SQL whose own schema is `home`, or "*" for any.
bool CouldBeIn(const Reference &reference, const string &home, const string &catalog, const string &schema) {
	auto &name = reference.name;
	auto is_on_path = home == "*" || StringUtil::CIEquals(schema, home) || StringUtil::CIEquals(schema, DEFAULT_SCHEMA);
	if (name[1].empty()) {
		return is_on_path;
	}
	// What stands before a call may be its first argument. A catalog's name stands for its default schema, whichever.
	return (reference.is_call && is_on_path) || (name[0].empty() && StringUtil::CIEquals(name[1], catalog)) ||
	       (StringUtil::CIEquals(name[1], schema) && (name[0].empty() || StringUtil::CIEquals(name[0], catalog)));
}

// The stored entries that a reference could mean, in the catalogs that it or `catalogs` name.
vector<reference<CatalogEntry>> Candidates(ClientContext &context, const Reference &wanted, const string &home,
                                           const Words &catalogs) {
	vector<reference<CatalogEntry>> found;
	auto types = wanted.is_call ? vector<CatalogType> {CatalogType::MACRO_ENTRY, CatalogType::TABLE_MACRO_ENTRY}
	                            : vector<CatalogType> {CatalogType::TABLE_ENTRY};
	case_insensitive_set_t names(catalogs.begin(), catalogs.end());
	names.insert({wanted.name[0], wanted.name[1]});
	for (auto &name : names) {
		auto catalog = name.empty() ? nullptr : Catalog::GetCatalogEntry(context, name);
		if (!catalog || catalog->IsSystemCatalog() || catalog->IsTemporaryCatalog()) {
			continue;
		}
		for (auto &schema : catalog->GetSchemas(context)) {
			for (auto type : types) {
				auto entry = CouldBeIn(wanted, home, name, schema.get().name)
				                 ? schema.get().GetEntry(catalog->GetCatalogTransaction(context), type, wanted.name[2])
				                 : nullptr;
				if (entry) {
					found.push_back(*entry);
				}
			}
		}
	}
	return found;
}

bool Reaches(ClientContext &context, const ReferenceList &from, const string &home, const Words &catalogs,
             const Words &object, bool is_macro, reference_set_t<CatalogEntry> &visited) {
	if (from.is_dynamic) {
		return true;
	}
	for (auto &each : from.all) {
		if (each.is_call == is_macro && StringUtil::CIEquals(each.name[2], object[2]) &&
		    CouldBeIn(each, home, object[0], object[1])) {
			return true;
		}
		for (auto &entry : Candidates(context, each, home, catalogs)) {
			ReferenceList beneath;
			if (visited.insert(entry).second) {
				beneath.Add(entry);
			}
			// A view looks beside itself and then along the policy's path, and a macro only along the latter.
			auto name = NameOf(entry);
			auto inner_home = StringUtil::CIEquals(name[1], home) || each.is_call ? home : "*";
			if (Reaches(context, beneath, inner_home, With(catalogs, name[0]), object, is_macro, visited)) {
				return true;
			}
		}
	}
	return false;
}

} // namespace

bool PolicyReads(Session &session, const Words &policy, const Words &object, bool is_macro) {
	Scoped<bool> unrestricted(session.finds_everything, true);
	ReferenceList references;
	references.Add(*ParsePolicy(policy[2]));
	Words catalogs {policy[0], object[0]};
	// A federated source has no view or macro whose SQL DuckDB could follow.
	for (auto &database : DatabaseManager::Get(session.context).GetDatabases(session.context)) {
		if (policy[0] == "*" && (database->GetCatalog().IsDuckCatalog() || IsDuckLake(database->GetCatalog()))) {
			catalogs.push_back(database->GetName());
		}
	}
	reference_set_t<CatalogEntry> visited;
	return Reaches(session.context, references, policy[1], catalogs, object, is_macro, visited);
}

string AliasOf(const TableRef &from) {
	if (from.alias.empty() && from.type == TableReferenceType::TABLE_FUNCTION) {
		return from.Cast<TableFunctionRef>().function->Cast<FunctionExpression>().function_name;
	}
	auto is_table = from.alias.empty() && from.type == TableReferenceType::BASE_TABLE;
	return is_table ? from.Cast<BaseTableRef>().table_name : from.alias;
}

MacroCall DescribeCall(Session &session, const Words &table, const FunctionExpression &call) {
	Scoped<optional_ptr<PolicyScope>> unhooked(session.policy, nullptr);
	MacroCall described {{}, !case_insensitive_set_t {"", DEFAULT_SCHEMA, "pg_catalog"}.count(call.schema)};
	ReferenceList beneath;
	beneath.all.push_back({{call.catalog, call.schema, call.function_name}, true});
	reference_set_t<CatalogEntry> visited;
	for (idx_t i = 0; i < beneath.all.size(); i++) {
		if (!beneath.all[i].is_call) {
			continue;
		}
		for (auto &macro : Candidates(session.context, beneath.all[i], table[1], {table[0]})) {
			auto name = NameOf(macro);
			if (i == 0 && (StringUtil::CIEquals(name[0], call.schema) || StringUtil::CIEquals(name[1], call.schema))) {
				described.has_receiver = false;
			}
			if (visited.insert(macro).second) {
				beneath.Add(macro);
			}
		}
	}
	described.aliases = std::move(beneath.aliases);
	return described;
}

Words WeakParameters(ParsedExpression &expression) {
	ReferenceList references;
	references.Add(expression);
	return references.weak_parameters;
}

Words WeakParameters(CatalogEntry &macro) {
	ReferenceList references;
	references.Add(macro);
	return references.weak_parameters;
}

Mention MentionOf(const string &column, optional_idx location) {
	return {StringUtil::Lower(column), location.IsValid() ? location.GetIndex() : DConstants::INVALID_INDEX};
}

vector<Mention> BareColumnsOverView(Session &session, const Words &table, QueryNode &subquery) {
	ReferenceList references;
	references.Add(subquery);
	auto reads_view = references.is_dynamic;
	for (auto &each : references.all) {
		for (auto &entry : Candidates(session.context, each, table[1], {table[0]})) {
			reads_view |=
			    entry.get().type == CatalogType::VIEW_ENTRY || entry.get().type == CatalogType::TABLE_MACRO_ENTRY;
		}
	}
	return reads_view ? references.columns : vector<Mention>();
}

bool NamesWhatIsHidden(Session &session, CatalogEntry &view) {
	ReferenceList references;
	try {
		references.Add(view);
	} catch (const std::exception &) { // it no longer parses
		return true;
	}
	auto own = NameOf(view);
	for (auto &each : references.all) {
		for (auto &entry : Candidates(session.context, each, own[1], {own[0]})) {
			if (!session.Sees(NameOf(entry), each.is_call ? QOD_MACRO : QOD_TABLE)) {
				return true;
			}
		}
	}
	return false;
}

} // namespace qod
