// What the SQL of a view, a macro or a policy names, found without binding it.
#include "duckdb/catalog/catalog_entry/macro_catalog_entry.hpp"
#include "duckdb/catalog/catalog_entry/schema_catalog_entry.hpp"
#include "duckdb/catalog/catalog_entry/view_catalog_entry.hpp"
#include "duckdb/catalog/catalog_search_path.hpp"
#include "duckdb/function/scalar_macro_function.hpp"
#include "duckdb/function/table_macro_function.hpp"
#include "duckdb/main/attached_database.hpp"
#include "duckdb/main/client_data.hpp"
#include "duckdb/main/database_manager.hpp"
#include "duckdb/parser/expression/columnref_expression.hpp"
#include "duckdb/parser/expression/function_expression.hpp"
#include "duckdb/parser/expression/lambda_expression.hpp"
#include "duckdb/parser/expression/subquery_expression.hpp"
#include "duckdb/parser/expression/window_expression.hpp"
#include "duckdb/parser/parsed_expression_iterator.hpp"
#include "duckdb/parser/parser.hpp"
#include "duckdb/parser/statement/select_statement.hpp"
#include "duckdb/parser/tableref/basetableref.hpp"
#include "duckdb/parser/tableref/showref.hpp"
#include "duckdb/parser/tableref/table_function_ref.hpp"
#include "duckdb/planner/binder.hpp"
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
		for (auto &cte : query.cte_map.map) {
			ctes.insert(cte.first);
		}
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
	// Not those of a subquery in a FROM clause, or of one side of a set operation.
	case_insensitive_set_t ctes;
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

// The kinds of entry that a name in a call or in a FROM clause is looked up as.
vector<CatalogType> LookedUpAs(const Reference &reference) {
	if (reference.is_call) {
		return {CatalogType::SCALAR_FUNCTION_ENTRY, CatalogType::TABLE_FUNCTION_ENTRY};
	}
	return {CatalogType::TABLE_ENTRY};
}

bool IsBuiltIn(ClientContext &context, const Reference &reference) {
	auto types = LookedUpAs(reference);
	return std::any_of(types.begin(), types.end(),
	                   [&](auto type) { return FindBuiltIn(context, type, reference.name[2]); });
}

// Whether a call that has a name before it finds a function in a schema or a catalog of that name.
bool NamesFunction(ClientContext &context, Reference call) {
	Binder::BindSchemaOrCatalog(context, call.name[0], call.name[1]);
	auto types = LookedUpAs(call);
	return std::any_of(types.begin(), types.end(), [&](auto type) {
		return Catalog::GetEntry(context, call.name[0], call.name[1], {type, call.name[2]},
		                         OnEntryNotFound::RETURN_NULL);
	});
}

// Looks for one object among all that some SQL could read.
struct ObjectSearch {
	Session &session;
	const Words &object;
	bool is_macro;
	// What has been followed, each with the places in which its names were looked up.
	std::set<std::tuple<Words, bool, string, std::set<string>>> visited;

	bool Finds(const ReferenceList &from, const string &home, const Words &catalogs) {
		for (auto &each : from.all) {
			if (each.is_call == is_macro && StringUtil::CIEquals(each.name[2], object[2]) &&
			    CouldBeIn(each, home, object[0], object[1])) {
				return true;
			}
			auto candidates = Candidates(session.context, each, home, catalogs);
			if (candidates.empty() && !from.ctes.count(each.name[2]) && FindsBeneathMissing(each, catalogs)) {
				return true;
			}
			if (!visited.emplace(each.name, each.is_call, home, std::set<string>(catalogs.begin(), catalogs.end()))
			         .second) {
				continue;
			}
			for (auto &entry : candidates) {
				ReferenceList beneath;
				beneath.Add(entry);
				// A view looks beside itself and then along the policy's path, and a macro only along the latter.
				auto name = NameOf(entry);
				auto inner_home = StringUtil::CIEquals(name[1], home) || each.is_call ? home : "*";
				if (Finds(beneath, inner_home, With(catalogs, name[0]))) {
					return true;
				}
			}
		}
		return false;
	}

	// A view or a macro that has gone may be in the middle of a rebuild, so what it read last still counts.
	bool FindsBeneathMissing(const Reference &missing, const Words &catalogs) {
		if (IsBuiltIn(session.context, missing)) {
			return false;
		}
		for (auto &name : With(With(catalogs, missing.name[0]), missing.name[1])) {
			auto catalog = name.empty() ? nullptr : Catalog::GetCatalogEntry(session.context, name);
			Words asked {catalog ? catalog->GetName() : "", missing.name[2]};
			if (!catalog || !IsDuckLake(*catalog) ||
			    !visited.emplace(asked, missing.is_call, "", std::set<string>()).second) {
				continue;
			}
			ReferenceList beneath;
			for (auto &sql : session.Ask(QOD_FORMER_CODE, missing.is_call ? QOD_MACRO : QOD_VIEW, QOD_DESCRIBE, asked)
			                     .All(QOD_TEXT)) {
				beneath.Add(*ParseQuery(sql));
			}
			if (Finds(beneath, "*", With(catalogs, name))) {
				return true;
			}
		}
		return false;
	}

	// The error would quote SQL that the user may not see.
	static unique_ptr<QueryNode> ParseQuery(const string &sql) {
		try {
			Parser parser;
			parser.ParseQuery(sql);
			if (parser.statements.size() == 1 && parser.statements[0]->type == StatementType::SELECT_STATEMENT) {
				return std::move(parser.statements[0]->Cast<SelectStatement>().node);
			}
		} catch (const std::exception &) {
		}
		throw PermissionException("access denied: a policy names a view or a macro that has gone, and cannot be read");
	}
};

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
	return ObjectSearch {session, object, is_macro, {}}.Finds(references, policy[1], catalogs);
}

void RefuseCapturedNames(Session &session, CatalogEntry &code) {
	auto &context = session.context;
	auto own = NameOf(code);
	auto is_view = code.type == CatalogType::VIEW_ENTRY;
	auto is_main = [&](const string &catalog, const string &schema) {
		return (catalog.empty() || StringUtil::CIEquals(catalog, own[0])) &&
		       StringUtil::CIEquals(schema, DEFAULT_SCHEMA);
	};
	auto &path = ClientData::Get(context).catalog_search_path->GetSetPaths();
	if ((is_view || is_main(own[0], own[1])) &&
	    std::all_of(path.begin(), path.end(), [&](auto &place) { return is_main(place.catalog, place.schema); })) {
		return;
	}
	ReferenceList references;
	references.Add(code);
	for (auto &each : references.all) {
		auto &name = each.name;
		// What stands before a call is its first argument, unless it leads to a function.
		auto is_qualified = [&] { return !name[1].empty() && (!each.is_call || NamesFunction(context, each)); };
		if (!each.is_call && references.ctes.count(name[2])) {
			continue;
		}
		if (IsBuiltIn(context, each) || is_qualified()) {
			continue;
		}
		for (auto type : LookedUpAs(each)) {
			auto found = Catalog::GetEntry(context, "", "", {type, name[2]}, OnEntryNotFound::RETURN_NULL);
			if (!found || found->type == CatalogType::TABLE_ENTRY || found->ParentCatalog().IsTemporaryCatalog()) {
				continue;
			}
			auto beside =
			    code.ParentSchema().GetEntry(code.ParentCatalog().GetCatalogTransaction(context), type, name[2]);
			auto other = NameOf(*found);
			// A view looks beside itself first.
			auto is_meant = beside ? is_view || beside == found : is_main(other[0], other[1]);
			if (!is_meant && session.Sees(other, each.is_call ? QOD_MACRO : QOD_TABLE)) {
				session.Ask(QOD_CAPTURED_NAME, {own[0], own[1], own[2], other[0], other[1], other[2]});
			}
		}
	}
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
	auto reads_view = false;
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
