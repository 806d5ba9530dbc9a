// Gate 1: a function does its I/O while it binds, on whichever binder, so its own bind callback is wrapped.
// The listing functions have their rows filtered here too, where no plan can get beneath the filter.
#include "duckdb/catalog/catalog_entry/copy_function_catalog_entry.hpp"
#include "duckdb/catalog/catalog_entry/pragma_function_catalog_entry.hpp"
#include "duckdb/catalog/catalog_entry/scalar_function_catalog_entry.hpp"
#include "duckdb/catalog/catalog_entry/schema_catalog_entry.hpp"
#include "duckdb/catalog/catalog_entry/table_catalog_entry.hpp"
#include "duckdb/catalog/catalog_entry/table_function_catalog_entry.hpp"
#include "duckdb/execution/expression_executor.hpp"
#include "duckdb/parser/qualified_name.hpp"
#include "duckdb/parser/tableref/table_function_ref.hpp"
#include "duckdb/planner/binder.hpp"
#include "duckdb/planner/expression/bound_constant_expression.hpp"
#include "duckdb/planner/extension_callback.hpp"
#include "duckdb/transaction/meta_transaction.hpp"
#include "gates.hpp"
#include "trampolines.hpp"

#include <numeric>

namespace qod {

namespace {

constexpr auto COLUMNS = "duckdb_columns";
constexpr idx_t MOST_NESTED_VIEWS = 16;

// The connection on which DuckLake is planning upkeep, and so binds tables' sort keys. That of CHECKPOINT has no
// session.
thread_local const ClientContext *planning_upkeep = nullptr;

Answer Classify(qod_kind kind, const string &name) {
	Answer answer;
	judge.classify(kind, {name.data(), name.size()}, &answer);
	return answer;
}

void RequireFiles(Session &session, ClientContext &context, const Value &paths, qod_use use) {
	if (!paths.IsNull() && paths.type().id() == LogicalTypeId::LIST) {
		for (auto &path : ListValue::GetChildren(paths)) {
			RequireFiles(session, context, path, QOD_READ);
		}
	} else {
		session.RequireFile(context, paths.ToString(), use);
	}
}

// Takes a table's name, or a list of them, and returns what to give the function. One that `prints` the name into SQL
// would leave out `main` in lower case, and so find whatever comes first on the search path.
Value NoteTableArgument(Session &session, const Value &argument, bool prints) {
	if (argument.IsNull()) {
		return argument;
	}
	if (argument.type().id() == LogicalTypeId::LIST) {
		auto tables = ListValue::GetChildren(argument);
		for (auto &table : tables) {
			table = NoteTableArgument(session, table, prints);
		}
		return Value::LIST(ListType::GetChildType(argument.type()), std::move(tables));
	}
	auto table = QualifiedName::Parse(argument.ToString());
	auto loses_schema = table.catalog.empty() && table.schema == DEFAULT_SCHEMA;
	table.schema = loses_schema ? StringUtil::Upper(table.schema) : table.schema;
	NoteSQL(session, "FROM " + table.ToString(), true);
	return prints && loses_schema ? Value("MAIN" + argument.ToString().substr(argument.ToString().find('.')))
	                              : argument;
}

string NamedArgument(TableFunctionBindInput &input, const string &name) {
	auto found = input.named_parameters.find(name);
	return found == input.named_parameters.end() || found->second.IsNull() ? "" : found->second.ToString();
}

// The table that a call changes, where its plan does not hold that.
string TableOutsidePlan(TableFunctionBindInput &input) {
	auto &name = input.table_function.name;
	return name == "ducklake_add_data_files" ? input.inputs[1].ToString()
	       : name == "ducklake_set_option"   ? NamedArgument(input, "table_name")
	                                         : "";
}

void RequireCall(ClientContext &context, TableFunctionBindInput &input) {
	if (loading_source) {
		return RefuseWhileLoading(input.table_function.name, input.inputs.empty() ? "" : input.inputs[0].ToString());
	}
	auto session = Session::Of(context);
	// With no binder, the caller is DuckLake reading its own files, or DuckDB copying a plan.
	if (!session || !input.binder) {
		return;
	}
	auto &name = input.table_function.name;
	// The statement has been bound, so this is in something that it did not name.
	if (session->depth == 0) {
		session->RequireForStoredSQL(QOD_ENGINE, QOD_TABLE_FUNCTION, {name});
	}
	session->Require(QOD_TABLE_FUNCTION, name);
	session->Watch(*input.binder);
	auto rule = Classify(QOD_TABLE_FUNCTION, name);
	auto first = input.inputs.empty() ? Value() : input.inputs[0];
	if (name == "query") {
		NoteSQL(*session, first.ToString(), true);
	} else if ((name == "query_table" || rule.Has(QOD_NAMES_TABLE)) && !input.inputs.empty()) {
		input.inputs[0] = NoteTableArgument(*session, first, name == "query_table");
	}
	if (rule.Has(QOD_OPENS_FILES)) {
		auto plain = name == "read_parquet" && input.named_parameters.empty() && input.ref.column_name_alias.empty() &&
		             input.ref.with_ordinality == OrdinalityType::WITHOUT_ORDINALITY;
		RequireFiles(*session, context, first, plain ? QOD_PLAIN_SCAN : QOD_READ);
	} else if (rule.Has(QOD_NAMES_TABLE)) {
		auto table = QualifiedName::Parse(first.ToString());
		auto entry = Resolve(*session, context, CatalogType::TABLE_ENTRY, {table.catalog, table.schema, table.name},
		                     QOD_DESCRIBE);
		if (entry && !entry->internal && !entry->ParentCatalog().IsTemporaryCatalog()) {
			// The grammar makes these names of SHOW TIME ZONE and its kin. SHOW of a table does not come this way.
			if (name == "pragma_show" && (table.name == "timezone" || table.name == "transaction_isolation")) {
				throw CatalogException::MissingEntry(CatalogType::TABLE_ENTRY, table.name, "");
			}
			RefuseCapturedName(*session, *entry, table);
		}
		if (entry && entry->type == CatalogType::VIEW_ENTRY) {
			// A view may describe itself, and each round of that is one binder deeper.
			Scoped<idx_t> depth(session->depth, session->depth + 1);
			if (session->depth > MOST_NESTED_VIEWS) {
				throw BinderException("View %s describes itself", entry->name);
			}
			BindView(*session, context, *entry);
		}
	} else if (auto table = TableOutsidePlan(input); !table.empty()) {
		Words changed {first.ToString(), NamedArgument(input, "schema"), table};
		Resolve(*session, context, CatalogType::TABLE_ENTRY, changed, QOD_WRITE);
	} else if (name == COLUMNS && session->depth > 0) {
		BindListedViews(*session, context);
	} else if (rule.Has(QOD_NAMES_CATALOG)) {
		session->Ask(QOD_OBJECT, QOD_CATALOG, QOD_DESCRIBE, {first.ToString(), "", ""});
	}
}

// A listing's columns, and where its keys lie. Only its bind callback knows, so that fills it in.
struct ListingColumns {
	std::once_flag known;
	vector<string> names;
	vector<idx_t> keys;

	void Learn(const string &function, const vector<string> &all) {
		names = all;
		keys = PlacesOf(Classify(QOD_TABLE_FUNCTION, function).All(QOD_KEY_COLUMN));
	}

	vector<idx_t> PlacesOf(const vector<string> &wanted) const {
		vector<idx_t> places;
		for (auto &name : wanted) {
			if (auto found = std::find(names.begin(), names.end(), name); found != names.end()) {
				places.push_back(NumericCast<idx_t>(found - names.begin()));
			}
		}
		return places;
	}
};

// `words` are the listing function and the row's keys.
Answer AskOfRow(Session &session, const Words &words) {
	auto answer = session.Ask(QOD_LISTED_ROW, words);
	auto &views = session.unreadable_views;
	if (words[0] == COLUMNS && views && views->count(Words(words.begin() + 1, words.end()))) {
		return {{{QOD_HIDE, ""}}};
	}
	if (!answer.Has(QOD_ASK_OF_TABLE) && !answer.Has(QOD_IF_VIEW_READS_HIDDEN)) {
		return answer;
	}
	auto entry = Catalog::GetEntry(session.context, words[1], words[2], {CatalogType::TABLE_ENTRY, words[3]},
	                               OnEntryNotFound::RETURN_NULL);
	if (!entry) {
		return {{{QOD_HIDE, ""}}};
	}
	if (entry->type == CatalogType::TABLE_ENTRY) {
		auto table = Identify(session, entry->Cast<TableCatalogEntry>(), QOD_DESCRIBE);
		auto more = session.Ask(QOD_LISTED_TABLE, {words[0], table}).parts;
		answer.parts.insert(answer.parts.end(), more.begin(), more.end());
		return answer;
	}
	for (auto &column : answer.All(QOD_IF_VIEW_READS_HIDDEN)) {
		if (NamesWhatIsHidden(session, *entry)) {
			answer.parts.emplace_back(QOD_PRIVATE_COLUMN, column);
		}
	}
	return answer;
}

// By the places of their columns.
std::map<idx_t, Value> OidsIn(const Answer &answer, const ListingColumns &columns) {
	std::map<idx_t, Value> placed;
	auto names = answer.All(QOD_OID_COLUMN), oids = answer.All(QOD_OID);
	for (idx_t i = 0; i < oids.size(); i++) {
		for (auto column : columns.PlacesOf({names[i]})) {
			placed[column] = Value::BIGINT(std::stoll(oids[i]));
		}
	}
	return placed;
}

void FilterRows(Session &session, const string &function, const ListingColumns &columns, DataChunk &rows) {
	SelectionVector shown(rows.size());
	idx_t count = 0;
	Words previous;
	Answer answer;
	std::map<idx_t, Value> oids;
	rows.Flatten();
	for (idx_t row = 0; row < rows.size(); row++) {
		Words words {function};
		for (auto key : columns.keys) {
			auto value = rows.GetValue(key, row);
			words.push_back(value.IsNull() ? "" : value.ToString());
		}
		if (words != previous) {
			answer = AskOfRow(session, words);
			oids = OidsIn(answer, columns);
			previous = std::move(words);
		}
		for (auto &[column, value] : oids) {
			rows.SetValue(column, row, value);
		}
		for (auto column : columns.PlacesOf(answer.All(QOD_PRIVATE_COLUMN))) {
			FlatVector::SetNull(rows.data[column], row, true);
		}
		if (!answer.Has(QOD_HIDE)) {
			shown.set_index(count++, row);
		}
	}
	rows.Slice(shown, count);
}

void GuardListing(TableFunction &function) {
	static std::map<string, ListingColumns> listings;
	auto &columns = listings[function.name];
	auto name = function.name;
	Intercept(function.bind, name, [&columns, name](auto bind, auto &context, auto &input, auto &types, auto &names) {
		RequireCall(context, input);
		auto data = bind(context, input, types, names);
		std::call_once(columns.known, [&] { columns.Learn(name, names); });
		return data;
	});
	// The filter needs the keys, whichever columns the query wants.
	function.projection_pushdown = false;
	Intercept(function.init_global, name, [&columns, name](auto start, auto &context, auto &input) {
		vector<column_t> all(columns.names.size());
		std::iota(all.begin(), all.end(), 0);
		TableFunctionInitInput whole(input.bind_data, all, {}, nullptr);
		unique_ptr<GlobalTableFunctionState> state;
		auto run = [&] { state = start(context, whole); };
		name == "duckdb_constraints" ? WithoutBindingChecks(context, run) : run();
		return state;
	});
	Intercept(function.function, name, [&columns, name](auto scan, auto &context, auto &input, auto &rows) {
		auto session = Session::Of(context);
		Scoped<const Session *> own_views(describing_for, name == COLUMNS ? session.get() : nullptr);
		// An empty chunk ends the scan, so one that is filtered to nothing must not be returned.
		for (scan(context, input, rows); session && rows.size() > 0; scan(context, input, rows)) {
			FilterRows(*session, name, columns, rows);
			if (rows.size() > 0) {
				return;
			}
			rows.Reset();
		}
	});
}

void Guard(TableFunction &function, const Answer &rule) {
	auto guard = [](auto bind, ClientContext &context, TableFunctionBindInput &input, auto &&...rest) {
		RequireCall(context, input);
		Scoped<bool> no_wrapping(binding, true);
		return bind(context, input, rest...);
	};
	if (rule.Has(QOD_LISTING)) {
		GuardListing(function);
	} else {
		Intercept(function.bind, "", guard);
	}
	if (rule.Has(QOD_NAMES_TABLE)) {
		Intercept(function.function, "", [](auto scan, auto &context, auto &input, auto &rows) {
			auto session = Session::Of(context);
			Scoped<const Session *> own_views(describing_for, session.get());
			scan(context, input, rows);
		});
	}
	Intercept(function.bind_replace, "", guard);
	Intercept(function.bind_operator, "", [guard](auto bind, auto &context, auto &input, auto &&...rest) {
		auto is_upkeep = Classify(QOD_TABLE_FUNCTION, input.table_function.name).Has(QOD_UPKEEP);
		Scoped<const ClientContext *> planning(planning_upkeep, is_upkeep ? &context : planning_upkeep);
		return guard(bind, context, input, rest...);
	});
}

void RequireCall(Session &session, ClientContext &context, ScalarFunction &function,
                 vector<unique_ptr<Expression>> &arguments) {
	auto is_stored_sql = session.BindsForWrite() || session.stores_expression;
	auto require = [&](qod_topic topic, qod_kind kind, const string &name) {
		is_stored_sql ? session.RequireForStoredSQL(topic, kind, {name})
		              : void(session.Ask(topic, kind, QOD_READ, {name}));
	};
	require(QOD_ENGINE, QOD_SCALAR, function.name);
	// The function itself refuses a name that is not constant.
	if (Classify(QOD_SCALAR, function.name).Has(QOD_NAMES_SETTING) && arguments[0]->IsFoldable()) {
		auto name = ExpressionExecutor::EvaluateScalar(context, *arguments[0]);
		require(QOD_SETTING, QOD_NO_KIND, name.ToString());
		arguments[0] = make_uniq<BoundConstantExpression>(name);
	}
}

// Whoever set the key could read the function's result from the order of the rows.
void RefuseInSortKey(ClientContext &context, const string &function) {
	if (planning_upkeep == &context) {
		throw PermissionException(
		    "access denied: a table is sorted by %s, which upkeep cannot call: reset its SORTED BY", function);
	}
}

void Guard(ScalarFunction &function, const Answer &) {
	if (!function.bind && !function.bind_extended) {
		function.bind = [](ClientContext &, ScalarFunction &, vector<unique_ptr<Expression>> &) {
			return unique_ptr<FunctionData>();
		};
	}
	Intercept(function.bind, "", [](auto bind, auto &context, auto &bound, auto &arguments) {
		RefuseInSortKey(context, bound.name);
		RefuseWhileLoading(bound.name);
		if (auto session = Session::Of(context)) {
			RequireCall(*session, context, bound, arguments);
		}
		return bind(context, bound, arguments);
	});
	Intercept(function.bind_extended, "", [](auto bind, auto &input, auto &bound, auto &arguments) {
		RefuseInSortKey(input.binder.context, bound.name);
		RefuseWhileLoading(bound.name);
		auto session = Session::Of(input.binder.context);
		if (!session) {
			return bind(input, bound, arguments);
		}
		RequireCall(*session, input.binder.context, bound, arguments);
		// DDL collects dependencies through its own callback, which has to go on hearing of them.
		auto theirs = input.binder.EntryRetriever().GetCallback();
		auto watched = Binder::CreateBinder(input.binder.context, &input.binder);
		watched->SetCatalogLookupCallback([&](CatalogEntry &entry) {
			session->Require(entry, QOD_WRITE);
			// A commit of a change that DuckDB did not expect would invalidate the database.
			if (session->draws_unwatched && entry.type == CatalogType::SEQUENCE_ENTRY && bound.get_modified_databases) {
				MetaTransaction::Get(session->context)
				    .ModifyDatabase(entry.ParentCatalog().GetAttached(), DatabaseModificationType::SEQUENCE);
			}
			if (theirs) {
				theirs(entry);
			}
		});
		ScalarFunctionBindInput watched_input(*watched);
		return bind(watched_input, bound, arguments);
	});
}

void Guard(PragmaFunction &function, const Answer &) {
	auto guard = [name = function.name](auto run, ClientContext &context, auto &parameters) {
		if (auto session = Session::Of(context)) {
			session->Require(QOD_PRAGMA, name);
		}
		return run(context, parameters);
	};
	Intercept(function.query, function.name, guard);
}

// COPY TO opens nothing before it runs, so it is left to gate 3.
void Guard(CopyFunction &function) {
	auto guard = [name = function.name](auto bind, auto &context, auto &input, auto &names, auto &types) {
		if (auto session = Session::Of(context)) {
			session->Require(QOD_COPY_FORMAT, name);
			session->RequireFile(context, input.info.file_path, QOD_READ);
		}
		return bind(context, input, names, types);
	};
	Intercept(function.copy_from_bind, function.name, guard);
}

template <class Entry>
void GuardAll(SchemaCatalogEntry &schema, qod_kind kind) {
	schema.Scan(Entry::Type, [&](CatalogEntry &entry) {
		auto rule = Classify(kind, entry.name);
		if (entry.type == Entry::Type && !rule.Has(QOD_NO_GUARD)) {
			for (auto &overload : entry.Cast<Entry>().functions.functions) {
				overload.name = entry.name;
				Guard(overload, rule);
			}
		}
	});
}

void GuardEverything(DatabaseInstance &instance) {
	static std::mutex one_at_a_time;
	std::lock_guard<std::mutex> lock(one_at_a_time);
	auto transaction = CatalogTransaction::GetSystemTransaction(instance);
	auto &schema = Catalog::GetSystemCatalog(instance).GetSchema(transaction, DEFAULT_SCHEMA);
	GuardAll<TableFunctionCatalogEntry>(schema, QOD_TABLE_FUNCTION);
	GuardAll<ScalarFunctionCatalogEntry>(schema, QOD_SCALAR);
	GuardAll<PragmaFunctionCatalogEntry>(schema, QOD_PRAGMA);
	schema.Scan(CatalogType::COPY_FUNCTION_ENTRY,
	            [](CatalogEntry &entry) { Guard(entry.Cast<CopyFunctionCatalogEntry>().function); });
}

// Standalone, a statement can have DuckDB load an extension in the middle of its own binding.
struct GuardLateComers : ExtensionCallback {
	void OnExtensionLoaded(DatabaseInstance &instance, const string &) override {
		GuardEverything(instance);
	}
};

} // namespace

void RefuseUnnamedObject(ClientContext &context, const Session *session, CatalogEntry &type_or_sequence) {
	RefuseInSortKey(context, type_or_sequence.name);
	if (session && (session->defines_sort_key || (session->BindsForWrite() && session->writes_to_lake))) {
		session->Ask(QOD_CODE_IN_SORT_KEY, {type_or_sequence.name});
	}
}

void RefuseUnnamedMacro(ClientContext &context, const Session *session, CatalogEntry &macro) {
	RefuseInSortKey(context, macro.name);
	if (session && session->BindsForWrite()) {
		session->RequireForStoredSQL(QOD_OBJECT, QOD_MACRO, NameOf(macro));
	}
}

} // namespace qod

bool qod_arm(qod_instance *armed, qod_answer *out) {
	using namespace qod;
	return AtBorder(out, [&] {
		static std::mutex one_at_a_time;
		std::lock_guard<std::mutex> lock(one_at_a_time);
		auto &instance = Instance(armed);
		for (auto &callback : ExtensionCallback::Iterate(instance)) {
			if (dynamic_cast<GuardLateComers *>(callback.get())) {
				return;
			}
		}
		GuardEverything(instance);
		InstallMissingTables(instance);
		ExtensionCallback::Register(instance.config, make_shared_ptr<GuardLateComers>());
	});
}
