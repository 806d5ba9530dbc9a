// SQL functions whose bodies are in Rust, and what those bodies need of the engine.
#include "duckdb/catalog/catalog_entry/schema_catalog_entry.hpp"
#include "duckdb/common/enum_util.hpp"
#include "duckdb/main/attached_database.hpp"
#include "duckdb/main/database_manager.hpp"
#include "duckdb/main/extension/extension_loader.hpp"
#include "protect.hpp"

using namespace qod;

namespace {

struct Procedure : TableFunctionInfo {
	explicit Procedure(const void *body) : body(body) {
	}
	~Procedure() override {
		judge.release_procedure(body);
	}

	Answer Call(ClientContext &context, const Words &arguments) const {
		Answer cells;
		auto lent = Lend(arguments);
		judge.call(body, reinterpret_cast<qod_context *>(&context), lent.data(), lent.size(), &cells);
		for (auto &error : cells.All(QOD_REFUSAL)) {
			throw InvalidInputException(error);
		}
		return cells;
	}

	const void *const body;
	Words columns;
	bool pure = false;
};

struct Call : TableFunctionData {
	explicit Call(const Procedure &procedure) : procedure(procedure) {
	}
	bool SupportStatementCache() const override {
		return false;
	}

	const Procedure &procedure;
	Words arguments;
	Answer cells;
};

struct Progress : GlobalTableFunctionState {
	unique_ptr<Answer> cells;
	idx_t next = 0;
};

unique_ptr<FunctionData> Bind(ClientContext &context, TableFunctionBindInput &input, vector<LogicalType> &types,
                              vector<string> &names) {
	auto call = make_uniq<Call>(input.info->Cast<Procedure>());
	auto &columns = call->procedure.columns;
	for (idx_t i = 0; i < columns.size(); i += 2) {
		names.push_back(columns[i]);
		types.push_back(DBConfig::ParseLogicalType(columns[i + 1]));
	}
	for (auto &argument : input.inputs) {
		if (argument.IsNull()) {
			throw BinderException("%s takes no NULL", input.table_function.name);
		}
		call->arguments.push_back(StringValue::Get(argument));
	}
	if (call->procedure.pure) {
		call->cells = call->procedure.Call(context, call->arguments);
	}
	return std::move(call);
}

unique_ptr<GlobalTableFunctionState> Start(ClientContext &, TableFunctionInitInput &) {
	return make_uniq<Progress>();
}

void Emit(ClientContext &context, TableFunctionInput &input, DataChunk &rows) {
	auto &call = input.bind_data->Cast<Call>();
	auto &progress = input.global_state->Cast<Progress>();
	if (!progress.cells) {
		progress.cells =
		    make_uniq<Answer>(call.procedure.pure ? call.cells : call.procedure.Call(context, call.arguments));
	}
	idx_t row = 0;
	for (; row < STANDARD_VECTOR_SIZE && progress.next < progress.cells->parts.size(); row++) {
		for (idx_t column = 0; column < rows.ColumnCount(); column++) {
			auto &[part, text] = progress.cells->parts.at(progress.next++);
			rows.SetValue(column, row, part == QOD_NULL ? Value() : Value(text));
		}
	}
	rows.SetCardinality(row);
}

template <class Enum>
void ListAll(qod_answer &out) {
	for (unsigned value = 0; value <= UINT8_MAX; value++) {
		try {
			out.parts.emplace_back(QOD_TEXT, NameOf(static_cast<Enum>(value)));
		} catch (const NotImplementedException &) { // a gap in the numbering
		}
	}
}

} // namespace

bool qod_add_procedure(qod_instance *instance, qod_text name, size_t arguments, const qod_text *columns, size_t count,
                       bool pure, const void *body, qod_answer *out) {
	return AtBorder(out, [&] {
		auto procedure = make_shared_ptr<Procedure>(body);
		procedure->pure = pure;
		std::transform(columns, columns + count, std::back_inserter(procedure->columns), Text);
		TableFunction function(Text(name), vector<LogicalType>(arguments, LogicalType::VARCHAR), Emit, Bind, Start);
		function.function_info = std::move(procedure);
		ExtensionLoader(Instance(instance), "qod").RegisterFunction(std::move(function));
	});
}

bool qod_parse_policy(qod_text sql, qod_answer *out) {
	return AtBorder(out, [&] { ParsePolicy(Text(sql)); });
}

bool qod_list_tables(qod_context *context, qod_text catalog, qod_answer *out) {
	return AtBorder(out, [&] {
		auto add = [&](CatalogEntry &entry) {
			for (auto &part : With(NameOf(entry), entry.type == CatalogType::VIEW_ENTRY ? "view" : "table")) {
				out->parts.emplace_back(QOD_TEXT, part);
			}
		};
		HookAttachedCatalogs(Context(context));
		for (auto &database : DatabaseManager::Get(Context(context)).GetDatabases(Context(context))) {
			auto wanted = Text(catalog) == "*" || StringUtil::CIEquals(Text(catalog), database->GetName());
			if (!wanted || database->IsSystem() || database->GetVisibility() == AttachVisibility::HIDDEN) {
				continue;
			}
			for (auto &schema : database->GetCatalog().GetSchemas(Context(context))) {
				schema.get().Scan(Context(context), CatalogType::TABLE_ENTRY, add);
				// Other catalogs list their views among their tables.
				if (IsSQLite(database->GetCatalog())) {
					schema.get().Scan(Context(context), CatalogType::VIEW_ENTRY, add);
				}
			}
		}
	});
}

bool qod_list_engine(qod_kind kind, qod_answer *out) {
	return AtBorder(out,
	                [&] { kind == QOD_STATEMENT ? ListAll<StatementType>(*out) : ListAll<LogicalOperatorType>(*out); });
}
