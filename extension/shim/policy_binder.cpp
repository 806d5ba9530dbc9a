// Binds a policy's SQL so that it means the same in every session, and so that a row cannot make it fail.
#include "duckdb/catalog/catalog_search_path.hpp"
#include "duckdb/common/type_visitor.hpp"
#include "duckdb/execution/expression_executor.hpp"
#include "duckdb/function/lambda_functions.hpp"
#include "duckdb/main/client_data.hpp"
#include "duckdb/parser/expression/cast_expression.hpp"
#include "duckdb/parser/expression/conjunction_expression.hpp"
#include "duckdb/parser/expression/constant_expression.hpp"
#include "duckdb/parser/parser.hpp"
#include "duckdb/parser/query_node/select_node.hpp"
#include "duckdb/parser/tableref/bound_ref_wrapper.hpp"
#include "duckdb/planner/binder.hpp"
#include "duckdb/planner/bound_parameter_map.hpp"
#include "duckdb/planner/expression/bound_constant_expression.hpp"
#include "duckdb/planner/expression_binder.hpp"
#include "duckdb/planner/expression_iterator.hpp"
#include "duckdb/planner/operator/logical_dependent_join.hpp"
#include "ducklake/ducklake.hpp"
#include "protect.hpp"

namespace qod {

namespace {

unique_ptr<CatalogSearchPath> PathBeside(ClientContext &context, const Words &table) {
	return make_uniq<CatalogSearchPath>(context, vector<CatalogSearchEntry> {{table[0], table[1]}});
}

// While this lives, the connection has no settings, variables, search path, parameters or temporary objects.
class NeutralSession {
public:
	NeutralSession(Session &session, Binder &binder, const Protection &protection, PolicyScope &scope)
	    : binder(binder), asker(session.asker, QOD_FOR_POLICY), in_scope(session.policy, &scope),
	      code(session.stored_code, {}), settings(ClientConfig::GetConfig(binder.context).user_settings, {}),
	      variables(ClientConfig::GetConfig(binder.context).user_variables, {}),
	      path(ClientData::Get(binder.context).catalog_search_path, PathBeside(binder.context, protection.table)),
	      statement_parameters(*binder.GetParameters()), parameters(values) {
		ExtensionOption zone;
		if (DBConfig::GetConfig(binder.context).TryGetExtensionOption("TimeZone", zone)) {
			ClientConfig::GetConfig(binder.context).user_settings.SetUserSetting(zone.setting_index.GetIndex(), "UTC");
		}
		for (auto &value : protection.values) {
			values.emplace("qod_" + to_string(values.size()), BoundParameterData(Value(value)));
		}
		binder.SetParameters(parameters);
	}
	~NeutralSession() {
		binder.SetParameters(statement_parameters);
	}

private:
	Binder &binder;
	Scoped<qod_asker> asker;
	Scoped<optional_ptr<PolicyScope>> in_scope;
	Scoped<StoredCode> code;
	Scoped<LocalUserSettings> settings;
	Scoped<case_insensitive_map_t<Value>> variables;
	Scoped<unique_ptr<CatalogSearchPath>> path;
	BoundParameterMap &statement_parameters;
	case_insensitive_map_t<BoundParameterData> values;
	BoundParameterMap parameters;
};

// DuckDB prints a TIMESTAMPTZ into JSON in the zone that the session has at run time. Other casts keep that of binding.
void RefuseTimestampInJSON(const Expression &expression) {
	auto is_json = [](const LogicalType &type) { return type.IsJSONType(); };
	auto converts = expression.GetExpressionClass() == ExpressionClass::BOUND_CAST ||
	                (expression.GetExpressionClass() == ExpressionClass::BOUND_FUNCTION &&
	                 StringUtil::Contains(expression.Cast<BoundFunctionExpression>().function.name, "json"));
	if (converts && TypeVisitor::Contains(expression.return_type, is_json)) {
		ExpressionIterator::EnumerateChildren(expression, [](const Expression &child) {
			if (TypeVisitor::Contains(child.return_type, LogicalTypeId::TIMESTAMP_TZ)) {
				throw BinderException("A TIMESTAMPTZ in JSON follows the reader's time zone: cast it to VARCHAR first");
			}
		});
	}
}

// Makes the plan that the binder put over a source into one that no session and no stored value can bend.
class Hardener {
public:
	Hardener(ClientContext &context, const Words &table, const LogicalOperator &source)
	    : context(context), table(table), source(source) {
	}

	// The way down to the source is the first child of each operator. The second child of a join is a subquery.
	void Harden(LogicalOperator &top) {
		for (auto op = &top; op != &source; op = op->children[0].get()) {
			if (op == &top || op->type == LogicalOperatorType::LOGICAL_FILTER) {
				for (auto &expression : op->expressions) {
					NoteComparisons(*expression);
					Fold(expression);
					Hush(expression);
				}
			} else if (op->children.size() == 2) {
				auto join = op->type == LogicalOperatorType::LOGICAL_DEPENDENT_JOIN ? &op->Cast<LogicalDependentJoin>()
				                                                                    : nullptr;
				auto is_in = join && join->expression_children.size() == 1;
				RefuseSelfComparison(*op->children[1], is_in ? ColumnsOf(*join->expression_children[0], 0)
				                                             : compared_with[op->children[1]->GetRootIndex()]);
				SealExpressions(*op);
				SealSubquery(*op->children[1]);
			} else {
				throw BinderException(
				    "A policy works on one row: outside a subquery, it cannot aggregate, window or unnest");
			}
		}
	}

	bool can_fail = false;

private:
	// Works out now what has no column in it: later, `current_date` and its kin would see the session again.
	void Fold(unique_ptr<Expression> &expression) {
		Value value;
		if (expression->GetExpressionClass() == ExpressionClass::BOUND_PARAMETER) {
			throw BinderException("A policy takes no parameters but its ${...} placeholders");
		}
		// As in plan.cpp: one that is made without an offset takes that which its time zone has now.
		if (TypeVisitor::Contains(expression->return_type, LogicalTypeId::TIME_TZ)) {
			Session::Of(context)->Require(QOD_SCALAR, "get_current_time");
		}
		if (expression->IsFoldable() && ExpressionExecutor::TryEvaluateScalar(context, *expression, value)) {
			auto alias = expression->GetAlias(); // the name of an argument
			expression = make_uniq<BoundConstantExpression>(value);
			expression->SetAlias(alias);
			return;
		}
		ExpressionIterator::EnumerateChildren(*expression, [&](unique_ptr<Expression> &child) { Fold(child); });
		RefuseTimestampInJSON(*expression);
		if (expression->GetExpressionClass() == ExpressionClass::BOUND_FUNCTION) {
			auto &call = expression->Cast<BoundFunctionExpression>();
			auto lambda = dynamic_cast<ListLambdaBindData *>(call.bind_info.get());
			if (lambda && lambda->lambda_expr) {
				Fold(lambda->lambda_expr);
			}
		}
	}

	// A scalar subquery has become a join, and its result a column.
	void NoteComparisons(const Expression &expression) {
		ExpressionIterator::VisitExpressionClass(expression, ExpressionClass::BOUND_COMPARISON, [&](auto &comparison) {
			auto compared = ColumnsOf(comparison, 0);
			for (auto &column : compared) {
				compared_with[column.first].insert(compared.begin(), compared.end());
			}
		});
	}

	// An error would quote the stored value, so it becomes NULL: the row is hidden, or the mask is blank.
	void Hush(unique_ptr<Expression> &expression) {
		if (expression->GetExpressionClass() == ExpressionClass::BOUND_CONJUNCTION) {
			ExpressionIterator::EnumerateChildren(*expression, [&](unique_ptr<Expression> &child) { Hush(child); });
		} else if (expression->IsFoldable()) { // it fails for every row or for none, and the former is a mistake
			ExpressionExecutor::EvaluateScalar(context, *expression);
		} else if (!IsLeakproof(*expression)) {
			expression = Sealed(std::move(expression), OnError::GIVE_NULL, table);
		}
	}

	// In a subquery NULL could show a row, through NOT EXISTS, so there an error refuses the statement.
	void Seal(unique_ptr<Expression> &expression) {
		switch (expression->GetExpressionClass()) {
		case ExpressionClass::BOUND_AGGREGATE:
		case ExpressionClass::BOUND_COMPARISON:
		case ExpressionClass::BOUND_CONJUNCTION:
		case ExpressionClass::BOUND_UNNEST:
		case ExpressionClass::BOUND_WINDOW:
			return ExpressionIterator::EnumerateChildren(*expression,
			                                             [&](unique_ptr<Expression> &child) { Seal(child); });
		default:
			if (!IsLeakproof(*expression)) {
				expression = Sealed(std::move(expression), OnError::REFUSE, table);
				can_fail = true;
			}
		}
	}

	void SealExpressions(LogicalOperator &op) {
		EachExpression(op, [&](unique_ptr<Expression> &expression) {
			Fold(expression);
			Seal(expression);
		});
	}

	void SealSubquery(LogicalOperator &op) {
		if (op.type == LogicalOperatorType::LOGICAL_SAMPLE) { // its result must not be cached
			Session::Of(context)->Require(QOD_OPERATOR, NameOf(op.type));
		} else if (op.type == LogicalOperatorType::LOGICAL_GET) {
			auto &get = op.Cast<LogicalGet>();
			RequireScan(*Session::Of(context), get);
			HideScanErrors(get);
			if (get.GetTable() && IsDuckLake(get.GetTable()->catalog)) {
				ReportReadForWrite(*Session::Of(context), context, *get.GetTable());
			}
		}
		SealExpressions(op);
		for (auto &child : op.children) {
			SealSubquery(*child);
		}
	}

	ClientContext &context;
	const Words &table;
	const LogicalOperator &source;
	// By table index.
	std::map<idx_t, Bindings> compared_with;
};

unique_ptr<ParsedExpression> Joined(ExpressionType conjunction, vector<unique_ptr<ParsedExpression>> parts) {
	return parts.size() == 1 ? std::move(parts[0]) : make_uniq<ConjunctionExpression>(conjunction, std::move(parts));
}

unique_ptr<ParsedExpression> ParseAs(const LogicalType &type, Session &session, Binder &binder,
                                     const Protection &protection, const PolicyExpression &policy) {
	auto parsed = ParsePolicy(policy.sql);
	NoteSQL(session, policy.sql);
	RefuseCapturedParameters(*session.policy, WeakParameters(*parsed));
	auto &table = protection.table;
	ReplaceQualifiers(session, binder, *parsed, {table[0], table[1], policy.qualifier});
	return make_uniq<CastExpression>(type, std::move(parsed));
}

unique_ptr<ParsedExpression> ParseFilters(Session &session, Binder &binder, const Protection &protection) {
	vector<unique_ptr<ParsedExpression>> groups;
	for (auto &group : protection.filters) {
		vector<unique_ptr<ParsedExpression>> alternatives;
		for (auto &filter : group.second) {
			alternatives.push_back(ParseAs(LogicalType::BOOLEAN, session, binder, protection, filter));
		}
		groups.push_back(Joined(ExpressionType::CONJUNCTION_OR, std::move(alternatives)));
	}
	return Joined(ExpressionType::CONJUNCTION_AND, std::move(groups));
}

} // namespace

Protection::Protection(Session &session, Words name, string identified)
    : table(std::move(name)), handle(std::move(identified)) {
	auto answer = session.Ask(QOD_PROTECTION, {handle});
	auto aliases = answer.All(QOD_COLUMN_ALIAS);
	for (auto &column : answer.All(QOD_ALIASED_COLUMN)) {
		column_aliases.emplace(column, aliases[column_aliases.size()]);
	}
	values = answer.All(QOD_VALUE);
	auto sql = answer.All(QOD_FILTER), qualifiers = answer.All(QOD_FILTER_QUALIFIER);
	auto groups = answer.All(QOD_FILTER_GROUP);
	for (idx_t i = 0; i < sql.size(); i++) {
		filters[groups[i]].push_back({sql[i], qualifiers[i]});
	}
	sql = answer.All(QOD_MASK);
	qualifiers = answer.All(QOD_MASK_QUALIFIER);
	for (auto &column : answer.All(QOD_MASKED_COLUMN)) {
		masks.emplace(column, PolicyExpression {sql[masks.size()], qualifiers[masks.size()]});
	}
	for (auto &column : answer.All(QOD_WITHHELD_COLUMN)) {
		withheld.insert(column);
	}
}

bool Protection::IsEmpty() const {
	return filters.empty() && masks.empty() && withheld.empty();
}

bool Protection::Covers(const string &column) const {
	return masks.count(column) || withheld.count(column);
}

vector<string> Protection::ColumnAliases(vector<string> names) const {
	for (auto &name : names) {
		name = column_aliases.count(name) ? column_aliases.at(name) : name;
	}
	return names;
}

unique_ptr<ParsedExpression> ParsePolicy(const string &sql) {
	auto list = Parser::ParseExpressionList("(" + sql + "\n)");
	if (list.size() != 1) {
		throw ParserException("A policy is one expression");
	}
	RefuseUnnamedColumns(*list[0]);
	return std::move(list[0]);
}

BoundPolicies BindPolicies(Session &session, Binder &parent, const Protection &protection, Plan source,
                           const std::function<void(BindContext &)> &describe, const vector<Column> &masked,
                           Filters filters) {
	auto &context = parent.context;
	try {
		auto &table = protection.table;
		PolicyScope scope {{{table[0], table[1]}, {table[0], DEFAULT_SCHEMA}}, {}, {}};
		NeutralSession neutral(session, parent, protection, scope);
		// A view's binder sees none of the statement's CTEs or columns.
		auto binder = Binder::CreateBinder(context, &parent, BinderType::VIEW_BINDER);
		binder->EntryRetriever().Inherit(CatalogEntryRetriever(context));
		session.Watch(*binder);

		auto &bottom = *source;
		auto from = Binder::CreateBinder(context, binder.get());
		describe(from->bind_context);
		auto &binding = *from->bind_context.GetBindingsList()[0];
		scope.columns.insert(binding.GetColumnNames().begin(), binding.GetColumnNames().end());
		auto source_index = binding.GetIndex();
		BoundStatement bound_source;
		bound_source.plan = std::move(source);
		SelectNode select;
		select.from_table = make_uniq<BoundRefWrapper>(std::move(bound_source), from);
		for (auto &column : masked) {
			select.select_list.push_back(
			    ParseAs(column.type, session, *binder, protection, protection.masks.at(column.name)));
		}
		if (filters == Filters::AS_COLUMN) {
			select.select_list.push_back(ParseFilters(session, *binder, protection));
		} else if (filters == Filters::DROP_ROWS && !protection.filters.empty()) {
			select.where_clause = ParseFilters(session, *binder, protection);
			ExpressionBinder::QualifyColumnNames(*from, select.where_clause);
		}
		for (auto &expression : select.select_list) {
			ExpressionBinder::QualifyColumnNames(*from, expression);
		}
		RequireQualifiedColumns(*from);
		auto wanted = select.select_list.size();
		select.select_list.push_back(make_uniq<ConstantExpression>(Value::BOOLEAN(true))); // a SELECT needs one

		auto plan = binder->Bind(static_cast<QueryNode &>(select)).plan;
		if (plan->type != LogicalOperatorType::LOGICAL_PROJECTION || plan->expressions.size() != wanted + 1) {
			throw BinderException("A policy is one expression");
		}
		plan->expressions.pop_back();
		auto lookups = FindLookups(scope, *plan, bottom, source_index);
		Hardener hardener(context, table, bottom);
		hardener.Harden(*plan);
		return {unique_ptr_cast<LogicalOperator, LogicalProjection>(std::move(plan)), hardener.can_fail,
		        std::move(lookups)};
	} catch (const std::exception &error) {
		// The error quotes the policy, so the user gets the refusal that answers this.
		session.Ask(QOD_BROKEN_POLICY, With(protection.table, ExplainPolicyError(ErrorData(error).Message())));
		throw InternalException("qod: a broken policy was not refused");
	}
}

} // namespace qod
