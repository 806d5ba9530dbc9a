// Shows Rust the SQL that DuckLake runs on its catalog, and the definitions that it loads from there.
#include "../vtables.hpp"
#include "duckdb/catalog/catalog_entry/macro_catalog_entry.hpp"
#include "duckdb/catalog/catalog_entry/table_function_catalog_entry.hpp"
#include "duckdb/catalog/catalog_entry/view_catalog_entry.hpp"
#include "duckdb/parser/constraints/not_null_constraint.hpp"
#include "duckdb/parser/expression/constant_expression.hpp"
#include "duckdb/parser/parser.hpp"
#include "ducklake.hpp"

namespace qod {

namespace {

qod_catalog_hook hook;
table_function_bind_t bind_write, bind_option;
table_function_t run_write;

// The text to use in place of this one, if there is any.
vector<string> Report(qod_catalog_event event, const string &text) {
	Answer answer;
	hook(event, {text.data(), text.size()}, &answer);
	for (auto &refusal : answer.All(QOD_REFUSAL)) {
		throw InvalidInputException(refusal);
	}
	return answer.All(QOD_TEXT);
}

ParserOverrideResult ParseQuery(ParserExtensionInfo *, const string &sql, ParserOptions &options) {
	for (auto &corrected : Report(QOD_CATALOG_QUERY, sql)) {
		auto plain = options;
		plain.extensions = nullptr;
		Parser parser(plain);
		parser.ParseQuery(corrected);
		return ParserOverrideResult(std::move(parser.statements));
	}
	return ParserOverrideResult();
}

unique_ptr<FunctionData> BindWrite(ClientContext &context, TableFunctionBindInput &input, vector<LogicalType> &types,
                                   vector<string> &names) {
	if (!Session::Of(context)) {
		for (auto &sql : Report(QOD_CATALOG_WRITE, input.inputs[1].ToString())) {
			input.inputs[1] = sql;
		}
	}
	return bind_write(context, input, types, names);
}

void RunWrite(ClientContext &context, TableFunctionInput &input, DataChunk &output) {
	try {
		run_write(context, input, output);
	} catch (const std::exception &error) {
		for (auto &message : Report(QOD_CATALOG_ERROR, ErrorData(error).RawMessage())) {
			throw IOException(message);
		}
		throw;
	}
}

// The option would override DisableInlining, and DuckLake's check of it takes each view for a table and crashes.
unique_ptr<FunctionData> BindOption(ClientContext &context, TableFunctionBindInput &input, vector<LogicalType> &types,
                                    vector<string> &names) {
	if (StringUtil::CIEquals(input.inputs[1].ToString(), "data_inlining_row_limit") &&
	    input.inputs[2].DefaultCastAs(LogicalType::UBIGINT).GetValue<idx_t>() > 0) {
		throw InvalidInputException(
		    "data_inlining_row_limit can only be 0, since DuckLake changes some inlined values");
	}
	return bind_option(context, input, types, names);
}

// DuckLake keeps a constant as text without its type, and anything else as SQL.
string DefaultOf(const ColumnDefinition &column) {
	if (!column.HasDefaultValue()) {
		return "";
	}
	auto &expression = column.DefaultValue();
	if (expression.GetExpressionClass() != ExpressionClass::CONSTANT) {
		return " DEFAULT " + Parser::ParseExpressionList(expression.ToString())[0]->ToString();
	}
	auto &value = expression.Cast<ConstantExpression>().value;
	return value.IsNull() ? "" : " DEFAULT " + Value(value.ToString()).ToSQLString();
}

string DefinitionOf(TableCatalogEntry &table) {
	std::set<idx_t> required;
	for (auto &constraint : table.GetConstraints()) {
		if (constraint->type == ConstraintType::NOT_NULL) {
			required.insert(constraint->Cast<NotNullConstraint>().index.index);
		}
	}
	vector<string> columns;
	for (auto &column : table.GetColumns().Logical()) {
		columns.push_back(KeywordHelper::WriteOptionallyQuoted(column.Name()) + " " + column.Type().ToString() +
		                  (required.count(column.Logical().index) ? " NOT NULL" : "") + DefaultOf(column));
	}
	return table.name + "(" + StringUtil::Join(columns, ", ") + ")";
}

string DefinitionOf(MacroCatalogEntry &macro) {
	vector<string> parameters;
	for (auto &overload : macro.macros) {
		for (auto &type : overload->types) {
			// DuckLake forgets what a list or struct holds, and every listing of functions would then fail.
			parameters.push_back(type.IsNested() && !type.AuxInfo() ? LogicalTypeIdToString(type.id())
			                                                        : type.ToString());
		}
		for (auto &parameter : overload->default_parameters) {
			parameters.push_back(parameter.first +
			                     " := " + parameter.second->Cast<ConstantExpression>().value.ToSQLString());
		}
	}
	std::sort(parameters.begin(), parameters.end());
	return "macro " + macro.name + "(" + StringUtil::Join(parameters, ", ") + ")";
}

} // namespace

void PinDefinitionsForTransactions(ClientContext &context) {
	static atomic<bool> is_hooked;
	if (is_hooked) {
		return;
	}
	for (auto &state : context.registered_state->States()) {
		auto &pins = *state;
		if (StringUtil::Contains(typeid(pins).name(), "DuckLakeSchemaPinState")) {
			void (ClientContextState::*query_end)(ClientContext &) = &ClientContextState::QueryEnd;
			InterceptVirtual(pins, query_end, [](auto release, ClientContextState *own, ClientContext &connection) {
				if (!connection.transaction.HasActiveTransaction()) {
					release(own, connection);
				}
			});
			is_hooked = true;
		}
	}
}

void DisableInlining(ClientContext &context) {
	ExtensionOption limit;
	if (DBConfig::GetConfig(context).TryGetExtensionOption("ducklake_default_data_inlining_row_limit", limit)) {
		ClientConfig::GetConfig(context).user_settings.SetUserSetting(limit.setting_index.GetIndex(),
		                                                              Value::UBIGINT(0));
	}
}

} // namespace qod

using namespace qod;

bool qod_hook_catalog(qod_instance *instance, qod_catalog_hook given, qod_answer *out) {
	return AtBorder(out, [&] {
		hook = given;
		OverrideParser(Instance(instance), ParseQuery);
		if (auto entry = SystemEntry<TableFunctionCatalogEntry>(Instance(instance), "postgres_execute")) {
			Hook(entry->functions.functions[0].bind, bind_write, BindWrite);
			Hook(entry->functions.functions[0].function, run_write, RunWrite);
		}
		if (auto entry = SystemEntry<TableFunctionCatalogEntry>(Instance(instance), "ducklake_set_option")) {
			Hook(entry->functions.functions[0].bind, bind_option, BindOption);
		}
	});
}

bool qod_definition(qod_context *context, const qod_text *name, qod_answer *out) {
	return AtBorder(out, [&] {
		auto object = Text(name[2]);
		auto find = [&](CatalogType type) {
			return Catalog::GetEntry(Context(context), Text(name[0]), Text(name[1]), {type, object},
			                         OnEntryNotFound::RETURN_NULL);
		};
		for (auto type : {CatalogType::MACRO_ENTRY, CatalogType::TABLE_MACRO_ENTRY}) {
			if (auto macro = find(type); macro && macro->type == type) {
				out->parts.emplace_back(QOD_TEXT, DefinitionOf(macro->Cast<MacroCatalogEntry>()));
			}
		}
		auto entry = find(CatalogType::TABLE_ENTRY);
		if (entry && entry->type == CatalogType::TABLE_ENTRY) {
			out->parts.emplace_back(QOD_TEXT, DefinitionOf(entry->Cast<TableCatalogEntry>()));
		} else if (entry) {
			entry->Cast<ViewCatalogEntry>().GetQuery(); // parses it
			out->parts.emplace_back(QOD_TEXT, "view " + entry->name);
		}
	});
}
