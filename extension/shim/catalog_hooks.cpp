// Hooks the two virtual methods through which DuckDB finds every name, on any binder. Built-in objects then come before
// stored ones, and a schema or type that no grant covers is not found, exactly as if it did not exist.
#include "duckdb/catalog/catalog_entry/schema_catalog_entry.hpp"
#include "duckdb/main/attached_database.hpp"
#include "duckdb/main/database_manager.hpp"
#include "duckdb/main/extension_helper.hpp"
#include "duckdb/parser/expression/window_expression.hpp"
#include "duckdb/planner/tableref/bound_at_clause.hpp"
#include "ducklake/ducklake.hpp"
#include "vtables.hpp"

namespace qod {

namespace {

// Whether names are being looked up for a user who may not see them all.
bool IsRestricting(const Session *session) {
	return session && session->restricted && session->asker != QOD_FOR_POLICY && !session->finds_everything &&
	       (session->depth > 0 || session->sets_search_path);
}

// Every search path starts at the temporary schema, a view's and a default's too, so that is where built-ins are found.
optional_ptr<CatalogEntry> FindFirst(ClientContext &context, const Session *session,
                                     optional_ptr<CatalogEntry> temporary, const EntryLookupInfo &lookup) {
	// What will run for others must not pass its checks with a temporary stand-in for what it will then find. Nor
	// does a view that is only listed get one.
	auto is_for_others = session && (session->asker == QOD_FOR_POLICY || session->lists_stored_view);
	if (temporary && (temporary->internal || !is_for_others)) {
		// To pass it over would give the rest of the statement someone else's object.
		if (!temporary->internal && session && session->stores_expression &&
		    lookup.GetCatalogType() != CatalogType::TABLE_ENTRY) {
			throw BinderException(
			    "A statement that puts an expression in a stored table's definition cannot use the temporary %s",
			    temporary->name);
		}
		return temporary;
	}
	if (session && session->pivot_type && lookup.GetCatalogType() == CatalogType::TYPE_ENTRY &&
	    StringUtil::StartsWith(lookup.GetEntryName(), PIVOT_TYPES)) {
		return session->pivot_type.get();
	}
	switch (lookup.GetCatalogType()) {
	case CatalogType::TABLE_ENTRY:
	case CatalogType::SCALAR_FUNCTION_ENTRY:
	case CatalogType::AGGREGATE_FUNCTION_ENTRY:
	case CatalogType::TABLE_FUNCTION_ENTRY:
	case CatalogType::TYPE_ENTRY:
		// The process may hold other databases, which share the class.
		if (!context.db->ExtensionIsLoaded("qod")) {
			return nullptr;
		}
		if (auto found = FindBuiltIn(context, lookup.GetCatalogType(), lookup.GetEntryName())) {
			return found;
		}
		// DuckDB would load an extension for the name only if nothing stored had it.
		return Catalog::AutoLoadExtensionByCatalogEntry(*context.db, lookup.GetCatalogType(), lookup.GetEntryName())
		           ? FindBuiltIn(context, lookup.GetCatalogType(), lookup.GetEntryName())
				   : nullptr;
	default: // DROP MACRO and DROP VIEW must find the stored one
		return nullptr;
	}
}

// Two lookups do not meet the built-in first. DuckDB looks for a macro by a window function's name, and does not run
// it, so that one would pass for code that was called. And time travel searches the catalogs that have it before any
// other.
bool IsInPlaceOfBuiltIn(Session &session, CatalogEntry &entry, const EntryLookupInfo &lookup) {
	auto type = lookup.GetCatalogType();
	return ((type == CatalogType::SCALAR_FUNCTION_ENTRY && IsWindowFunction(entry.name)) ||
	        (lookup.GetAtClause() && FindBuiltIn(session.context, type, entry.name))) &&
	       !session.NamesInFull(entry);
}

// Once `x.lower()` has found no scalar function in a schema `x`, DuckDB fails if that has a table function of the name.
bool IsInPlaceOfCallOnColumn(Session &session, optional_ptr<CatalogEntry> entry, const EntryLookupInfo &lookup) {
	auto location = lookup.GetErrorContext().query_location;
	auto is_miss = !entry && lookup.GetCatalogType() == CatalogType::SCALAR_FUNCTION_ENTRY;
	auto missed = std::exchange(session.missed_call, is_miss ? location : optional_idx());
	return entry && entry->type == CatalogType::TABLE_MACRO_ENTRY && location.IsValid() && missed == location &&
	       FindBuiltIn(session.context, CatalogType::SCALAR_FUNCTION_ENTRY, entry->name);
}

// Time travel skips the temporary schema, and can find a view that has been dropped before what has the name today. A
// superuser may read whatever had a name, but does not mean to run someone's code by it. RequireTodaysName refuses
// other users any view that has gone.
void RefuseViewInPlaceOfTodays(Session &session, CatalogEntry &view) {
	auto name = NameOf(view);
	if (!session.Sees(name, QOD_VIEW)) {
		return;
	}
	Scoped<Search> apart(session.search, {}), last(session.last_search, {});
	Scoped<optional_ptr<PolicyScope>> unhooked(session.policy, nullptr);
	Scoped<bool> unrestricted(session.finds_everything, true);
	auto find = [&](const string &catalog, const string &schema) {
		return Catalog::GetEntry(session.context, catalog, schema, {CatalogType::TABLE_ENTRY, view.name},
		                         OnEntryNotFound::RETURN_NULL);
	};
	auto today = session.restricted ? nullptr : find(name[0], name[1]);
	if (today && today->type == CatalogType::TABLE_ENTRY) {
		throw BinderException("%s is a table, but was a view in that version", view.name);
	}
	auto temporary = find(TEMP_CATALOG, DEFAULT_SCHEMA);
	auto has_rival = (temporary && !temporary->internal) || (!session.restricted && !today && find("", ""));
	if (has_rival && !session.NamesInFull(view) &&
	    !session.stored_code.three_part_names.count(StringUtil::Join(name, "."))) {
		throw BinderException("%s would be the view %s in that version: write that whole name if it is meant",
		                      view.name, StringUtil::Join(name, "."));
	}
}

// DuckDB lacks these functions, but calls them for SQL that does not name them: COLLATION FOR, `TREAT(a AS INT)`, and
// `a!=-1` or `3!*2`, in which it reads two operators as one.
const case_insensitive_set_t IMPLIED {
    "!",     "bit",      "bool",      "bpchar",      "float4",  "float8",           "int2",           "int4",
    "int8",  "interval", "numeric",   "overlaps",    "overlay", "pg_collation_for", "similar_escape", "struct",
    "union", "time",     "timestamp", "timestamptz", "timetz",  "varbit",           "varchar"};
// Nor does it have these as table functions. It makes them of EXTRACT, TRIM and some aggregates in a FROM clause, and
// of PRAGMA all_profiling_output.
const case_insensitive_set_t IMPLIED_IN_FROM {"count_star",
                                              "date_part",
                                              "list_sort",
                                              "ltrim",
                                              "pragma_detailed_profiling_output",
                                              "pragma_last_profiling_output",
                                              "quantile_cont",
                                              "quantile_disc",
                                              "rtrim"};

// It takes MySQL's quotes for operators too. Other names are syntax that looks like a function, and is taken for one in
// `x.coalesce(0)` or `OPERATOR(pg_catalog.+)`.
bool IsImpliedName(const string &name) {
	static const case_insensitive_set_t SYNTAX {"cast",
	                                            "coalesce",
	                                            "columns",
	                                            "date",
	                                            "extract",
	                                            "grouping",
	                                            "if",
	                                            "ifnull",
	                                            "pg_catalog",
	                                            "try",
	                                            "try_cast",
	                                            "grouping_id",
	                                            "percentile_cont",
	                                            "percentile_disc",
	                                            "array",
	                                            "current_time",
	                                            "current_timestamp",
	                                            "localtime",
	                                            "localtimestamp",
	                                            "unlist",
	                                            "unnest",
	                                            "unpack",
	                                            "<",
	                                            "<=",
	                                            "<>",
	                                            "=",
	                                            "==",
	                                            ">",
	                                            ">="};
	auto is_operator = name.size() > 1 && name.find_first_not_of("+-*/<>=~!@#%^&|`?") == string::npos;
	return IMPLIED.count(name) || SYNTAX.count(name) || StringUtil::EndsWith(StringUtil::Lower(name), "__postfix") ||
	       StringUtil::Contains(name, "`") ||
	       (is_operator && (name[0] == '!' || string("+-*~@").find(name.back()) != string::npos));
}

// Nothing watches what DuckDB binds once a statement runs, such as the expressions of a table that it alters.
void CheckMacroAtRunTime(Session &session, CatalogEntry &macro) {
	if (IsStoredCode(macro) && !session.stored_code.all.count(macro)) {
		session.RequireForStoredSQL(QOD_OBJECT, QOD_MACRO, NameOf(macro));
	}
	RefuseSubqueryIn(macro);
}

// What a user is to find of an entry, or of none, in a stored schema.
optional_ptr<CatalogEntry> UnlessPassedOver(Session &session, SchemaCatalogEntry &schema, const string &name,
                                            optional_ptr<CatalogEntry> entry) {
	if (entry && (entry->internal || entry->type == CatalogType::INDEX_ENTRY)) {
		return entry;
	}
	auto is_macro = entry && (entry->type == CatalogType::MACRO_ENTRY || entry->type == CatalogType::TABLE_MACRO_ENTRY);
	auto is_visible = is_macro || session.Sees({schema.catalog.GetName(), schema.name, name});
	if (!entry && is_visible) {
		session.missing_name = name;
	}
	// A hidden table is refused rather than passed over, unless the user has been told that it is not in an earlier
	// schema of the path: a refusal would then say that it is in this one.
	auto is_passed_over = entry && !is_visible &&
	                      (entry->type == CatalogType::TYPE_ENTRY || StringUtil::CIEquals(session.missing_name, name));
	return is_passed_over ? nullptr : entry;
}

void NoteStep(Session &session, SchemaCatalogEntry &schema, const EntryLookupInfo &lookup,
              optional_ptr<CatalogEntry> found) {
	auto &search = session.search;
	// A search that has failed leaves its steps behind.
	if (!search.name.empty() && search.type != lookup.GetCatalogType() && !schema.catalog.IsTemporaryCatalog()) {
		search.name.clear();
	}
	if (found) {
		auto ended = std::exchange(search, {});
		ended.found = found;
		ended.is_irregular |= !!lookup.GetAtClause();
		if (session.policy) {
			RefuseAmbiguity(session, ended, lookup);
		} else if (!session.finds_everything && !found->internal && !schema.catalog.IsTemporaryCatalog()) {
			// DuckDB looks for some types, and rewrites the calls in a macro, on binders that nothing watches.
			if (IsTypeOrSequence(*found)) {
				RefuseCapturedName(session, *found, ended);
			} else if (found->type == CatalogType::MACRO_ENTRY) {
				RefuseCallOnColumn(session, ended);
			}
		}
		session.last_search = std::move(ended);
	} else if (schema.catalog.IsTemporaryCatalog()) {
		auto failed = std::exchange(search, {});
		search.name = lookup.GetEntryName();
		search.type = lookup.GetCatalogType();
		if (failed.location == lookup.GetErrorContext().query_location) {
			search.asked_in_vain = std::move(failed.asked);
		}
	} else {
		search.missed.push_back({schema.catalog.GetName(), schema.name});
	}
}

void HookEntries(SchemaCatalogEntry &any) {
	auto hook = [](auto find, SchemaCatalogEntry *schema, CatalogTransaction transaction,
	               const EntryLookupInfo &lookup) -> optional_ptr<CatalogEntry> {
		if (!transaction.context) {
			return find(schema, transaction, lookup);
		}
		auto session = Session::Of(*transaction.context);
		if (schema->catalog.IsSystemCatalog()) {
			if (session) {
				session->search.has_failed = true;
			}
			return find(schema, transaction, lookup);
		}
		auto &name = lookup.GetEntryName();
		auto is_remote = session && lookup.GetCatalogType() == CatalogType::TABLE_ENTRY && IsRemote(schema->catalog);
		// A source is not asked for a hidden table, since its errors would tell what else has that name.
		if (is_remote && IsRestricting(session.get()) &&
		    !session->Sees({schema->catalog.GetName(), schema->name, name})) {
			return nullptr;
		}
		auto look = [&] { return find(schema, transaction, lookup); };
		if (loading_source && &schema->catalog != loading_source) {
			return schema->catalog.IsTemporaryCatalog() ? FindFirst(*transaction.context, nullptr, nullptr, lookup)
			                                            : nullptr;
		}
		auto entry = IsSQLite(schema->catalog) && transaction.db->ExtensionIsLoaded("qod")
		                 ? LoadSQLiteEntry(*schema, look)
		             : is_remote ? FindRemoteTable(session->context, *schema, name, look)
		                         : look();
		if (session && session->depth > 0 && IsInPlaceOfCallOnColumn(*session, entry, lookup)) {
			entry = nullptr;
		}
		if (schema->catalog.IsTemporaryCatalog()) {
			entry = FindFirst(*transaction.context, session.get(), entry, lookup);
			if (IsRestricting(session.get())) {
				session->missing_name.clear();
			}
		} else if (entry && session && IsInPlaceOfBuiltIn(*session, *entry, lookup)) {
			entry = nullptr;
		} else if (IsRestricting(session.get())) {
			entry = UnlessPassedOver(*session, *schema, name, entry);
		}
		if (entry && lookup.GetAtClause() && entry->type == CatalogType::TABLE_ENTRY && IsDuckLake(schema->catalog)) {
			MarkTimeTravel(entry->template Cast<TableCatalogEntry>());
		}
		if (entry && session && lookup.GetAtClause() && entry->type == CatalogType::VIEW_ENTRY) {
			RefuseViewInPlaceOfTodays(*session, *entry);
		}
		if (entry && lookup.GetCatalogType() == CatalogType::SCALAR_FUNCTION_ENTRY && IsStoredCode(*entry)) {
			RefuseUnnamedMacro(*transaction.context, session.get(), *entry);
		}
		if (entry && lookup.GetCatalogType() == CatalogType::SCALAR_FUNCTION_ENTRY &&
		    entry->type == CatalogType::MACRO_ENTRY && !entry->internal && session && session->depth == 0 &&
		    session->asker == QOD_FOR_USER && !session->policy) {
			CheckMacroAtRunTime(*session, *entry);
		}
		if (entry && entry->type == CatalogType::TYPE_ENTRY && !entry->internal && session &&
		    !session->takes_built_in_types.empty()) {
			session->Ask(QOD_COMPUTED_NAME, {session->takes_built_in_types});
		}
		if (entry && IsTypeOrSequence(*entry) && !entry->internal) {
			RefuseUnnamedObject(*transaction.context, session.get(), *entry);
		}
		if (session && (session->depth > 0 || session->policy)) {
			NoteStep(*session, *schema, lookup, entry);
		}
		return entry;
	};
	InterceptVirtual(any, &SchemaCatalogEntry::LookupEntry, hook);
}

void NoteSchema(Search &search, Catalog &catalog, const EntryLookupInfo &lookup) {
	auto location = lookup.GetErrorContext().query_location;
	if (!(std::exchange(search.location, location) == location)) {
		search.asked.clear();
	}
	search.asked.push_back({catalog.GetName(), lookup.GetEntryName()});
}

void HookSchemas(Catalog &any) {
	auto hook = [](auto find, Catalog *catalog, CatalogTransaction transaction, const EntryLookupInfo &lookup,
	               OnEntryNotFound if_missing) -> optional_ptr<SchemaCatalogEntry> {
		auto session = transaction.context ? Session::Of(*transaction.context) : nullptr;
		auto &name = lookup.GetEntryName();
		// A version that has been loaded answers faster, so a view could signal what it finds for the lister.
		if (session && session->lists_stored_view && lookup.GetAtClause()) {
			throw BinderException("A listing does not bind a view that travels in time");
		}
		// DuckLake quotes the value, and then replaces its placeholders in it with paths that have quotes of their own.
		if (session && lookup.GetAtClause() && StringUtil::Contains(lookup.GetAtClause()->GetValue().ToString(), "{")) {
			throw BinderException("AT takes a version or a timestamp");
		}
		// Before DuckDB takes the first of two parts for a catalog's name, it makes sure that no schema has it.
		if (session && DatabaseManager::Get(session->context).GetDatabase(name)) {
			session->search.is_irregular = true;
		}
		if (session && session->depth > 0 && !catalog->IsSystemCatalog() && !catalog->IsTemporaryCatalog()) {
			NoteSchema(session->search, *catalog, lookup);
		}
		if (IsRestricting(session.get()) && catalog->IsSystemCatalog()) {
			session->last_schema.clear();
		} else if (IsRestricting(session.get()) && !catalog->IsTemporaryCatalog()) {
			session->last_schema = {catalog->GetName(), name};
			// Anyone may go back to where a session starts.
			auto is_home = session->depth == 0 && (StringUtil::CIEquals(name, DEFAULT_SCHEMA) ||
			                                       StringUtil::CIEquals(name, session->home_schema));
			if (!is_home && !session->Sees(With(session->last_schema, ""), QOD_SCHEMA)) {
				// USE tries a name as a schema's before it does as a catalog's.
				auto is_last_try = session->depth == 0 && !DatabaseManager::Get(session->context).GetDatabase(name);
				if (is_last_try || if_missing == OnEntryNotFound::THROW_EXCEPTION) {
					session->Ask(QOD_OBJECT, QOD_SCHEMA, QOD_DESCRIBE, With(session->last_schema, ""));
				}
				return nullptr;
			}
		}
		auto schema = find(catalog, transaction, lookup, if_missing);
		if (schema && session) {
			HookEntries(*schema);
		} else if (session && lookup.GetAtClause()) { // the schema may be younger than that version
			session->search.missed.push_back({catalog->GetName(), name});
		}
		return schema;
	};
	InterceptVirtual(any, &Catalog::LookupSchema, hook);
}

} // namespace

optional_ptr<CatalogEntry> FindBuiltIn(ClientContext &context, CatalogType type, const string &name) {
	auto &system = Catalog::GetSystemCatalog(context);
	auto transaction = system.GetCatalogTransaction(context);
	for (auto schema : {DEFAULT_SCHEMA, "pg_catalog"}) {
		if (auto entry = system.GetSchema(transaction, schema).GetEntry(transaction, type, name)) {
			return entry;
		}
	}
	return nullptr;
}

bool IsBuiltInName(ClientContext &context, CatalogType type, const string &name) {
	if (FindBuiltIn(context, type, name) || (type == CatalogType::MACRO_ENTRY && IsImpliedName(name)) ||
	    (type == CatalogType::TABLE_MACRO_ENTRY && (IMPLIED.count(name) || IMPLIED_IN_FROM.count(name))) ||
	    (type == CatalogType::TYPE_ENTRY && StringUtil::CIEquals(name, "varbit"))) {
		return true;
	}
	// By name, as the default in DuckDB's headers depends on how they are compiled.
	Value autoloads;
	if (type != CatalogType::MACRO_ENTRY ||
	    (context.TryGetCurrentSetting("autoload_known_extensions", autoloads) && !autoloads.GetValue<bool>())) {
		return false;
	}
	auto offers = ExtensionHelper::FindExtensionInFunctionEntries(name, EXTENSION_FUNCTIONS);
	return std::any_of(offers.begin(), offers.end(), [](auto &offer) {
		return offer.second == CatalogType::SCALAR_FUNCTION_ENTRY ||
		       offer.second == CatalogType::AGGREGATE_FUNCTION_ENTRY || offer.second == CatalogType::MACRO_ENTRY;
	});
}

bool IsWindowFunction(const string &name) {
	auto lower = StringUtil::Lower(name);
	return WindowExpression::WindowToExpressionType(lower) != ExpressionType::WINDOW_AGGREGATE;
}

void PutBuiltInsFirst(DatabaseInstance &instance) {
	// The temporary schemas are of the same class.
	HookEntries(Catalog::GetSystemCatalog(instance).GetSchema(CatalogTransaction::GetSystemTransaction(instance),
	                                                          DEFAULT_SCHEMA));
}

void HookAttachedCatalogs(ClientContext &context) {
	for (auto &database : DatabaseManager::Get(context).GetDatabases(context)) {
		HookSchemas(database->GetCatalog());
		if (IsSQLite(database->GetCatalog())) {
			database->GetCatalog().ScanSchemas(context, [](SchemaCatalogEntry &schema) {
				HookEntries(schema);
				HookSQLiteListing(schema);
			});
		}
	}
}

} // namespace qod
