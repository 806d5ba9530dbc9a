// Writes to Postgres and SQLite sources, which run the SQL in a definition themselves, with the source's login and no
// policy.
#include "duckdb/common/type_visitor.hpp"
#include "duckdb/parser/constraints/unique_constraint.hpp"
#include "duckdb/parser/expression/cast_expression.hpp"
#include "duckdb/parser/expression/columnref_expression.hpp"
#include "duckdb/parser/expression/function_expression.hpp"
#include "duckdb/parser/expression/type_expression.hpp"
#include "duckdb/planner/operator/logical_insert.hpp"
#include "duckdb/planner/operator/logical_merge_into.hpp"
#include "duckdb/planner/operator/logical_update.hpp"
#include "ducklake/ducklake.hpp"
#include "protect.hpp"
#include "trampolines.hpp"

#include <mutex>

namespace qod {

namespace {

bool IsBuiltInType(ClientContext &context, const ParsedExpression &part) {
	if (part.GetExpressionClass() != ExpressionClass::TYPE) {
		return part.GetExpressionClass() == ExpressionClass::CONSTANT;
	}
	auto &type = part.Cast<TypeExpression>();
	return type.GetSchema().empty() && FindBuiltIn(context, CatalogType::TYPE_ENTRY, type.GetTypeName()) &&
	       std::all_of(type.GetChildren().begin(), type.GetChildren().end(),
	                   [&](auto &child) { return IsBuiltInType(context, *child); });
}

} // namespace

bool IsRemote(Catalog &catalog) {
	return !catalog.IsDuckCatalog() && !IsDuckLake(catalog);
}

void RequireRemoteForm(const Session &session, const string &form) {
	session.Require(QOD_STATEMENT, form + " in a Postgres or SQLite source");
}

// Postgres would cut it, and so give what has the shorter name a second one that no policy knows.
void RequireRemoteName(const Session &session, const string &name) {
	if (name.size() > 63) {
		RequireRemoteForm(session, "with a name of over 63 bytes");
	}
}

// A type's name goes into the SQL with no quotes, and in Postgres each table is a type, whose name a user may choose.
void RequireRemoteColumn(const Session &session, const ColumnDefinition &column) {
	RequireRemoteName(session, column.Name());
	auto is_chosen = [](const LogicalType &type) {
		return type.HasAlias() &&
		       (type.id() == LogicalTypeId::STRUCT || KeywordHelper::RequiresQuotes(type.GetAlias()));
	};
	if (TypeVisitor::Contains(column.Type(), [&](auto &type) { return !type.IsJSONType() && is_chosen(type); })) {
		RequireRemoteForm(session, "with a column of a composite type, or of one whose name needs quotes,");
	}
}

void RequireRemoteWrite(const Session &session, TableCatalogEntry &table, const string &handle,
                        LogicalOperator &write) {
	if (write.type != LogicalOperatorType::LOGICAL_INSERT) {
		RefuseAfterRemoteRename(session.context, table.catalog);
	}
	Words words {handle};
	auto add = [&](const string &kind, const string &word = "") { words.insert(words.end(), {kind, word}); };
	auto add_updated = [&](const vector<PhysicalIndex> &columns) {
		for (auto column : columns) {
			add("update", table.GetColumns().GetColumn(column).Name());
		}
	};
	switch (write.type) {
	case LogicalOperatorType::LOGICAL_INSERT:
		add("inserts");
		for (auto &column : table.GetColumns().Physical()) {
			auto &places = write.Cast<LogicalInsert>().column_index_map;
			if (places.empty() || places[column.Physical()] != DConstants::INVALID_INDEX) {
				add("insert", column.Name());
			}
		}
		break;
	case LogicalOperatorType::LOGICAL_UPDATE:
		add_updated(write.Cast<LogicalUpdate>().columns);
		break;
	case LogicalOperatorType::LOGICAL_MERGE_INTO: // its inserts send every column
		for (auto &group : write.Cast<LogicalMergeInto>().actions) {
			for (auto &action : group.second) {
				add_updated(action->columns);
				if (action->action_type == MergeActionType::MERGE_DELETE) {
					add("deletes");
				}
			}
		}
		break;
	default:
		add("deletes");
	}
	if (table.ColumnExists("rowid")) {
		add("rowid", table.GetColumn("rowid").Type().ToString());
	}
	if (auto key = table.GetPrimaryKey()) {
		for (auto column : key->Cast<UniqueConstraint>().GetLogicalIndexes(table.GetColumns())) {
			add("key", table.GetColumn(column).Name());
		}
	}
	session.Ask(QOD_SOURCE_WRITE, words);
}

// SQLite keeps values that do not fit their column's type, and a Postgres view can fail on a row. Both quote the value.
void HideScanErrors(LogicalGet &get) {
	auto table = get.GetTable();
	if (!table || !IsRemote(table->catalog)) {
		return;
	}
	static std::mutex intercepting;
	std::lock_guard guard(intercepting);
	Intercept(get.function.function, "protected", [](auto scan, auto &context, auto &input, auto &rows) {
		try {
			scan(context, input, rows);
		} catch (const std::exception &error) {
			auto type = ErrorData(error).Type();
			if (type == ExceptionType::INTERRUPT || type == ExceptionType::OUT_OF_MEMORY) {
				throw;
			}
			throw InvalidInputException("a source could not read a table that is under a policy, or that one reads; "
			                            "the cause could quote a hidden value, so only a read with no policy shows it");
		}
	});
}

bool CallsNothingRemote(ClientContext &context, const ParsedExpression &expression) {
	switch (expression.GetExpressionClass()) {
	case ExpressionClass::BETWEEN:
	case ExpressionClass::CASE:
	case ExpressionClass::COMPARISON:
	case ExpressionClass::CONJUNCTION:
	case ExpressionClass::CONSTANT:
		return true;
	case ExpressionClass::CAST: { // the type's name goes to the source, where `regclass` tells which tables exist
		auto &type = expression.Cast<CastExpression>().cast_type;
		return !type.IsUnbound() || IsBuiltInType(context, *UnboundType::GetTypeExpression(type));
	}
	case ExpressionClass::COLUMN_REF: { // Postgres reads `x.f` as `f(x)`, and `current_user` as the source's login
		auto &column = expression.Cast<ColumnRefExpression>();
		return !column.IsQualified() &&
		       !case_insensitive_set_t {"current_role", "current_user", "session_user", "user"}.count(column.GetName());
	}
	case ExpressionClass::OPERATOR:
		return std::set {ExpressionType::OPERATOR_NOT,         ExpressionType::OPERATOR_IS_NULL,
		                 ExpressionType::OPERATOR_IS_NOT_NULL, ExpressionType::OPERATOR_COALESCE,
		                 ExpressionType::COMPARE_IN,           ExpressionType::COMPARE_NOT_IN}
		    .count(expression.GetExpressionType());
	case ExpressionClass::FUNCTION: {
		auto &call = expression.Cast<FunctionExpression>();
		// `OPERATOR(f.+)` counts as an operator, and is sent as a call of `f`.
		auto is_symbol =
		    std::none_of(call.function_name.begin(), call.function_name.end(), StringUtil::CharacterIsAlpha);
		auto is_plain =
		    (call.is_operator && is_symbol) || call.function_name == "now" || call.function_name == "gen_random_uuid";
		return call.schema.empty() && is_plain &&
		       FindBuiltIn(context, CatalogType::SCALAR_FUNCTION_ENTRY, call.function_name);
	}
	default:
		return false;
	}
}

} // namespace qod
