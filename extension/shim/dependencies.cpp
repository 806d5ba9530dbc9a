// Which stored objects the SQL of a view, a macro or a policy could read, found without binding it.
#include "duckdb/catalog/catalog_entry/schema_catalog_entry.hpp"
#include "duckdb/main/attached_database.hpp"
#include "duckdb/main/database_manager.hpp"
#include "duckdb/parser/parser.hpp"
#include "duckdb/parser/statement/select_statement.hpp"
#include "duckdb/parser/tableref/basetableref.hpp"
#include "duckdb/parser/tableref/table_function_ref.hpp"
#include "ducklake/ducklake.hpp"
#include "protect.hpp"
#include "references.hpp"

namespace qod {

namespace {

// Whether a reference could lead into a schema, from SQL whose own schema is `home`, or "*" for any.
bool CouldBeIn(const Reference &reference, const string &home, const string &catalog, const string &schema) {
	auto &name = reference.name;
	auto is_on_path = home == "*" || StringUtil::CIEquals(schema, home) || StringUtil::CIEquals(schema, DEFAULT_SCHEMA);
	if (name[1].empty()) {
		return is_on_path;
	}
	// What stands before a call may be its first argument. A catalog's name stands for its default schema, whichever.
	return (reference.IsCall() && is_on_path) || (name[0].empty() && StringUtil::CIEquals(name[1], catalog)) ||
	       (StringUtil::CIEquals(name[1], schema) && (name[0].empty() || StringUtil::CIEquals(name[0], catalog)));
}

// The stored entries that a reference could mean, in the catalogs that it or `catalogs` name.
vector<reference<CatalogEntry>> Candidates(ClientContext &context, const Reference &wanted, const string &home,
                                           const Words &catalogs) {
	vector<reference<CatalogEntry>> found;
	auto types = wanted.IsCall() ? vector<CatalogType> {CatalogType::MACRO_ENTRY, CatalogType::TABLE_MACRO_ENTRY}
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

// Each schema that has had the name, followed by a query that reads what the name stood for.
Words FormerDefinitions(Session &session, Catalog &catalog, const string &name, bool is_macro) {
	if (!IsDuckLake(catalog)) {
		return {};
	}
	auto version = VersionOf(session.context, catalog);
	Words asked {catalog.GetName(), version[0], version[1], name};
	return session.Ask(QOD_FORMER_CODE, is_macro ? QOD_MACRO : QOD_VIEW, QOD_DESCRIBE, asked).All(QOD_TEXT);
}

// Looks for one object among all that some SQL could read.
struct ObjectSearch {
	Session &session;
	const Words &object;
	bool is_macro;
	// What has been followed, each with the places in which it was looked up.
	std::set<std::tuple<Words, bool, string, std::set<string>>> visited;

	bool Finds(const ReferenceList &from, const string &home, const Words &catalogs) {
		std::set<string> distinct(catalogs.begin(), catalogs.end());
		for (auto &each : from.all) {
			// In a policy, no stored macro stands in for a built-in function, even by its whole name.
			if (each.type == CatalogType::SCALAR_FUNCTION_ENTRY &&
			    FindBuiltIn(session.context, each.type, each.name[2])) {
				continue;
			}
			if (each.IsCall() == is_macro && StringUtil::CIEquals(each.name[2], object[2]) &&
			    CouldBeIn(each, home, object[0], object[1])) {
				return true;
			}
			if (!visited.emplace(each.name, each.IsCall(), home, distinct).second) {
				continue;
			}
			for (auto &[place, beneath] : Definitions(each, home, catalogs)) {
				// A view looks beside itself and then along the policy's path, and a macro only along the latter.
				auto inner_home = StringUtil::CIEquals(place[1], home) || each.IsCall() ? home : "*";
				if (Finds(beneath, inner_home, With(catalogs, place[0]))) {
					return true;
				}
			}
		}
		return false;
	}

	// By catalog and schema. What has had the name may be in the middle of a rebuild, so it still counts.
	std::map<Words, ReferenceList> Definitions(const Reference &wanted, const string &home, const Words &catalogs) {
		std::map<Words, ReferenceList> definitions;
		for (auto &entry : Candidates(session.context, wanted, home, catalogs)) {
			definitions[{NameOf(entry)[0], NameOf(entry)[1]}].Add(entry);
		}
		for (auto &name : With(With(catalogs, wanted.name[0]), wanted.name[1])) {
			auto catalog = name.empty() ? nullptr : Catalog::GetCatalogEntry(session.context, name);
			if (!catalog || FindBuiltIn(session.context, wanted.type, wanted.name[2])) {
				continue;
			}
			auto found = FormerDefinitions(session, *catalog, wanted.name[2], wanted.IsCall());
			for (idx_t i = 0; i < found.size(); i += 2) {
				Words place {catalog->GetName(), found[i]};
				if (CouldBeIn(wanted, home, place[0], place[1])) {
					definitions[place].Add(*ParseQuery(found[i + 1]));
				}
			}
		}
		return definitions;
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
	try {
		references.Add(*ParsePolicy(policy[2]));
	} catch (const std::exception &) { // it cannot be applied, so it shows nothing
		return false;
	}
	Words catalogs {policy[0], object[0]};
	// A federated source has no view or macro whose SQL DuckDB could follow.
	for (auto &database : DatabaseManager::Get(session.context).GetDatabases(session.context)) {
		if (policy[0] == "*" && (database->GetCatalog().IsDuckCatalog() || IsDuckLake(database->GetCatalog()))) {
			catalogs.push_back(database->GetName());
		}
	}
	return ObjectSearch {session, object, is_macro, {}}.Finds(references, policy[1], catalogs);
}

bool HadNamesake(Session &session, SchemaCatalogEntry &schema, CatalogEntry &entry) {
	auto found = FormerDefinitions(session, schema.ParentCatalog(), entry.name, entry.type != CatalogType::VIEW_ENTRY);
	for (idx_t i = 0; i < found.size(); i += 2) {
		if (StringUtil::CIEquals(found[i], schema.name)) {
			return true;
		}
	}
	return false;
}

string AliasOf(const TableRef &from) {
	if (from.alias.empty() && from.type == TableReferenceType::TABLE_FUNCTION) {
		auto &call = *from.Cast<TableFunctionRef>().function;
		return call.GetExpressionClass() == ExpressionClass::FUNCTION ? call.Cast<FunctionExpression>().function_name
		                                                              : "";
	}
	auto is_table = from.alias.empty() && from.type == TableReferenceType::BASE_TABLE;
	return is_table ? from.Cast<BaseTableRef>().table_name : from.alias;
}

MacroCall DescribeCall(Session &session, const Words &table, const FunctionExpression &call) {
	Scoped<optional_ptr<PolicyScope>> unhooked(session.policy, nullptr);
	MacroCall described {{}, !case_insensitive_set_t {"", DEFAULT_SCHEMA, "pg_catalog"}.count(call.schema)};
	ReferenceList beneath;
	beneath.all.push_back({{call.catalog, call.schema, call.function_name}, CatalogType::SCALAR_FUNCTION_ENTRY});
	reference_set_t<CatalogEntry> visited;
	for (idx_t i = 0; i < beneath.all.size(); i++) {
		if (!beneath.all[i].IsCall()) {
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
			if (!session.Sees(NameOf(entry), each.IsCall() ? QOD_MACRO : QOD_TABLE)) {
				return true;
			}
		}
	}
	return false;
}

} // namespace qod

bool qod_require_change(qod_instance *instance, const void *guard, qod_kind kind, qod_use use, const qod_text *name,
                        qod_answer *out) {
	using namespace qod;
	return AtBorder(out, [&] {
		Connection connection(Instance(instance));
		Session session(*connection.context, guard, false);
		connection.context->transaction.SetAutoCommit(false);
		session.Require(kind, use, {Text(name[0]), Text(name[1]), Text(name[2])});
	});
}
