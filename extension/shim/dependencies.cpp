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

// The schemas of a catalog into which a reference could lead, from SQL whose own schema is `home`. "*" is any.
Words PossibleSchemas(const Reference &reference, const string &home, const string &catalog) {
	auto &name = reference.name;
	// A catalog's name stands for its default schema, whichever.
	if (name[0].empty() && StringUtil::CIEquals(name[1], catalog)) {
		return {"*"};
	}
	// What stands before a call may be its first argument.
	auto schemas = name[1].empty() || reference.IsCall() ? Words {home, DEFAULT_SCHEMA} : Words();
	if (!name[1].empty() && (name[0].empty() || StringUtil::CIEquals(name[0], catalog))) {
		schemas.push_back(name[1]);
	}
	return schemas;
}

bool CouldBeIn(const Reference &reference, const string &home, const string &catalog, const string &schema) {
	auto possible = PossibleSchemas(reference, home, catalog);
	return std::any_of(possible.begin(), possible.end(),
	                   [&](auto &each) { return each == "*" || StringUtil::CIEquals(each, schema); });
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
			for (auto &schema : PossibleSchemas(wanted, home, name)) {
				for (auto &former : FormerDefinitions(session, *catalog, schema, wanted.type, wanted.name[2], true)) {
					definitions[{catalog->GetName(), former.schema}].Add(*ParseQuery(former.query));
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
	// No view in a federated source can read another catalog.
	for (auto &database : DatabaseManager::Get(session.context).GetDatabases(session.context)) {
		if (policy[0] == "*" && (database->GetCatalog().IsDuckCatalog() || IsDuckLake(database->GetCatalog()))) {
			catalogs.push_back(database->GetName());
		}
	}
	return ObjectSearch {session, object, is_macro, {}}.Finds(references, policy[1], catalogs);
}

vector<FormerDefinition> FormerDefinitions(Session &session, Catalog &catalog, const string &schema, CatalogType type,
                                           const string &name, bool with_standbys) {
	vector<FormerDefinition> definitions;
	if (!IsDuckLake(catalog)) {
		return definitions;
	}
	auto version = VersionOf(session.context, catalog);
	auto kind = type == CatalogType::TABLE_ENTRY || type == CatalogType::VIEW_ENTRY ? QOD_VIEW : QOD_MACRO;
	Words asked {catalog.GetName(), version[0], version[1], schema, name};
	auto found = session.Ask(QOD_FORMER_CODE, kind, with_standbys ? QOD_READ : QOD_DESCRIBE, asked).All(QOD_TEXT);
	for (idx_t i = 0; i < found.size(); i += 4) {
		auto other_kind = type == CatalogType::MACRO_ENTRY         ? "table"
		                  : type == CatalogType::TABLE_MACRO_ENTRY ? "scalar"
		                                                           : "none";
		if (found[i + 3] != other_kind) {
			definitions.push_back({found[i], found[i + 1], std::stoull(found[i + 2]), !found[i + 3].empty()});
		}
	}
	return definitions;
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

bool CouldHaveColumn(Session &session, const Words &table, const BaseTableRef &source, const string &column) {
	Scoped<optional_ptr<PolicyScope>> unhooked(session.policy, nullptr);
	Reference wanted {{source.catalog_name, source.schema_name, source.table_name}, CatalogType::TABLE_ENTRY};
	auto candidates = Candidates(session.context, wanted, table[1], {table[0]});
	auto is_column = [&](const string &name) { return StringUtil::CIEquals(name, column); };
	auto could_have = candidates.empty();
	for (CatalogEntry &entry : candidates) {
		auto name = NameOf(entry);
		if (entry.type == CatalogType::TABLE_ENTRY) {
			auto &stored = entry.Cast<TableCatalogEntry>();
			auto hidden = stored.GetVirtualColumns();
			if (stored.ColumnExists(column) ||
			    std::any_of(hidden.begin(), hidden.end(), [&](auto &each) { return is_column(each.second.name); })) {
				could_have = true;
				continue;
			}
		}
		auto version = VersionOf(session.context, entry.ParentCatalog());
		auto former =
		    session.Ask(QOD_FORMER_COLUMNS, {name[0], name[1], name[2], version[0], version[1]}).All(QOD_TEXT);
		auto had = std::any_of(former.begin(), former.end(), is_column);
		if (entry.type == CatalogType::VIEW_ENTRY && !former.empty() && !had) {
			throw BinderException("%s was a table with no column %s, and is now a view: write table.column", name[2],
			                      column);
		}
		auto definitions = FormerDefinitions(session, entry.ParentCatalog(), name[1], entry.type, name[2]);
		could_have |= had || entry.type == CatalogType::VIEW_ENTRY ||
		              std::any_of(definitions.begin(), definitions.end(), [](auto &each) { return each.is_code; });
	}
	return could_have;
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
